"""One run of a study: train, test, and keep the result."""

import csv
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from traceback import format_exc
from typing import Any

import numpy as np

from lsc_rllib.catalog.teams import load_team
from lsc_rllib.learning.measures import summarise
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.report.results import Result
from lsc_rllib.settings import nested
from lsc_rllib.study.grid import Job, plain
from lsc_rllib.study.match import Match
from lsc_rllib.study.plan import plan_run
from lsc_rllib.study.training import PROGRESS_FILE, STEPS, train

_CURVES, _POINTS = ("return", "kills", "deaths", "win_rate"), 40


def run(job: Job, study: Path, report: Callable[[int], None]) -> None:
    """It saves its own results, which so outlive the process that started it."""
    folder, waiting = study / "runs" / job.training.name, [*job.results]
    try:
        plan = plan_run(job.asked, None, resume=False)
        algo = plan.config.build_algo()
        try:
            settings = plain(plan.settings)
            train(algo, plan.steps, folder, resume=True, settings=settings, report=report)
        finally:
            algo.stop()
        for result in job.results:
            found = _test(_match(result, algo.config, folder)) | _curves(folder)
            Result(**dict(result) | found).save(study)
            waiting.remove(result)
        (folder / "error.txt").unlink(missing_ok=True)
    except Exception as error:  # Users' environments raise anything, and the other runs go on.
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "error.txt").write_text(format_exc(), "utf-8")
        for result in waiting:
            result.model_copy(update={"error": f"{type(error).__name__}: {error}"}).save(study)


def _match(result: Result, config: LSCConfig, folder: Path) -> Match:
    team, asked = load_team(folder, None, **config.recipe().parts()), nested(result.settings)
    game = config.env, config.env_config, None, config.position_fn, config.team_fn
    conditions = asked.get("test_channel"), asked.get("knock_out")
    return Match(team, asked["episodes"], result.seed, *game, *conditions)


def _test(match: Match) -> dict[str, Any]:
    size = len(match.arena.worlds[0].names[match.side])
    traffic: Counter[tuple[int, int]] = Counter()
    while not match.over:
        *_, agents, decision = match.step()
        if decision.election and decision.wiring:
            teams, whole = len(agents.sizes), agents.sizes == size
            counts = (
                np.bincount(agents.rows, each, teams)[whole].astype(int).tolist()
                for each in (
                    np.bincount(decision.leaders, minlength=len(agents.ids)),
                    decision.wiring.load(),
                )
            )
            traffic.update(zip(*counts, strict=True))
    measures = summarise(match.played, [*match.played[0]])
    if "kills" in measures:
        measures["margin"] = measures["kills"] - measures["deaths"]
    return {
        "opponent": match.opponent,
        "measures": {name: _kept(value) for name, value in measures.items()},
        "traffic": sorted((*key, steps) for key, steps in traffic.items()),
        "team_size": size,
    }


def _curves(folder: Path) -> dict[str, Any]:
    with (folder / PROGRESS_FILE).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    parts = np.array_split(np.array(rows), min(len(rows), _POINTS))

    def curve(name: str) -> list[float | None]:
        return [_kept(np.mean([float(row[name]) for row in part])) for part in parts]

    return {
        "seconds": round(float(rows[-1]["time_total_s"]), 1),
        "curve_steps": [int(part[-1][STEPS]) for part in parts],
        "curves": {name: curve(name) for name in _CURVES if name in rows[0]},
    }


def _kept(value: Any) -> float | None:
    return float(f"{value:.7g}") if np.isfinite(value) else None
