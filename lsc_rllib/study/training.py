"""One training run in this process, with a progress bar and a folder of results."""

import csv
from math import isnan
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.team import FILE_NAME

_STEPS = "num_env_steps_sampled_lifetime"
_SHOWN = ("return", "kills", "deaths", "win_rate")


def train(algo: LSC, steps: int, folder: str | Path) -> None:
    """Train to `steps`, writing progress.csv; then, or on Ctrl-C, the team and a checkpoint.

    A folder that already holds a run is refused.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "progress.csv").open("x", newline="", buffering=1) as file,
        tqdm(total=steps, initial=algo.steps, unit="step", smoothing=0.05, mininterval=1) as bar,
    ):
        log = csv.writer(file)
        try:
            while bar.n < steps:
                result = algo.train()
                row = _row(result, algo.measure_names)
                log.writerows([row.values()] if file.tell() else [row.keys(), row.values()])
                shown = {name: row[name] for name in _SHOWN if name in row and not isnan(row[name])}
                bar.set_postfix({name: f"{value:.4g}" for name, value in shown.items()}, False)
                bar.update(min(result[_STEPS], steps) - bar.n)
        finally:
            algo.get_team().save(folder / FILE_NAME)
            algo.save(str(folder.resolve() / "checkpoint"))


def _row(result: dict[str, Any], measures: list[str]) -> dict[str, float]:
    (learner,) = result["info"]["learner"].values()
    row = {key: result[key] for key in (_STEPS, "time_total_s", *measures)}
    return row | learner["learner_stats"]
