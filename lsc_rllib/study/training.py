"""One training run in this process, with a progress bar and a folder of results."""

import csv
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from threading import Event, current_thread, main_thread
from time import monotonic
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from lsc_rllib.files import write_together
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.checkpoints import STATE_FILE
from lsc_rllib.settings import write_settings
from lsc_rllib.team import FILE_NAME

SETTINGS_FILE, PROGRESS_FILE = "config.yaml", "progress.csv"
BAR: dict[str, Any] = {"unit": "step", "smoothing": 0.05, "mininterval": 1}
STEPS = "num_env_steps_sampled_lifetime"
_SHOWN = ("return", "kills", "deaths", "win_rate")


def train(
    algo: LSC,
    steps: int,
    folder: str | Path,
    *,
    resume: bool = False,
    checkpoint_seconds: float = 60,
    settings: Mapping[str, Any] | None = None,
    report: Callable[[int], None] | None = None,
) -> None:
    """Train to `steps`, keeping progress.csv, a checkpoint and the team in `folder`.

    It saves every `checkpoint_seconds`, at the end, and on Ctrl-C or SIGTERM, which it then passes
    on as KeyboardInterrupt. A folder that holds a run is refused unless `resume` is set, which
    goes on from its checkpoint. `settings` are written to config.yaml. `report` is told the steps
    so far, in place of the progress bar.
    """
    folder = Path(folder).expanduser()
    checkpoint, progress = folder / "checkpoint", folder / PROGRESS_FILE
    with alone_in(folder), _interruption() as interrupted:
        if not resume and any(path.exists() for path in (progress, checkpoint, folder / FILE_NAME)):
            raise FileExistsError(f"{folder} already holds a run. Resume it, or choose another.")
        if (checkpoint / STATE_FILE).exists():
            algo.restore(checkpoint)
        elif (folder / FILE_NAME).exists():
            raise FileExistsError(f"{folder} has a team but no checkpoint to resume from.")
        if settings:
            write_settings(folder / SETTINGS_FILE, settings)
        columns = _rewind(progress, algo.steps)

        bar = tqdm(total=steps, initial=algo.steps, disable=bool(report), **BAR)
        with bar, progress.open("a", encoding="utf-8", newline="", buffering=1) as file:
            if algo.steps < steps and any(learner.lost for learner in algo.learners.values()):
                bar.set_postfix_str("refilling replay")
            due, done = monotonic() + checkpoint_seconds, False
            while not done:
                if algo.steps < steps:
                    row = _row(algo.train(), algo.measure_names)
                    columns = columns or list(row)
                    log = csv.DictWriter(file, columns, extrasaction="ignore")
                    if not file.tell():
                        log.writeheader()
                    log.writerow(row)
                    shown = [name for name in _SHOWN if name in row and not isnan(row[name])]
                    bar.set_postfix({name: f"{row[name]:.4g}" for name in shown}, refresh=False)
                    bar.update(min(algo.steps, steps) - bar.n)
                    if report:
                        report(min(algo.steps, steps))
                done = algo.steps >= steps or interrupted.is_set()
                if done or monotonic() >= due:
                    algo.save(checkpoint)
                    write_together(folder, algo.team_files())
                    due = monotonic() + checkpoint_seconds
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"Another process is training in {folder}.") from None
    with held:
        yield


@contextmanager
def _interruption() -> Iterator[Event]:
    """Hold back the first signal, so that no update is saved half done. A second acts at once."""
    interrupted = Event()

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    signals = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in signals}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _rewind(progress: Path, steps: int) -> list[str]:
    """Drop the rows after the checkpoint, and a line that a crash cut short; give the columns."""
    if not progress.exists():
        return []
    *lines, _ = progress.read_bytes().split(b"\n")
    kept = lines[:1] + [line for line in lines[1:] if int(line.split(b",")[0]) <= steps]
    write_together(progress.parent, {progress.name: b"".join(line + b"\n" for line in kept)})
    return next(csv.reader(map(bytes.decode, kept)), [])


def _row(result: dict[str, Any], measures: list[str]) -> dict[str, float]:
    row = {key: result[key] for key in (STEPS, "time_total_s", *measures)}
    learners = result["info"]["learner"]
    for policy, learner in learners.items():
        prefix = f"learner/{policy}/" if len(learners) > 1 else ""
        row |= {prefix + name: value for name, value in learner["learner_stats"].items()}
    for team, own in result.get("teams", {}).items():
        row |= {f"teams/{team}/{name}": own[name] for name in measures}
    return row
