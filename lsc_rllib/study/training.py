"""One training run in this process, with a progress bar and a folder of results."""

import csv
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from math import isnan
from pathlib import Path
from time import monotonic, time
from typing import Any

from filelock import FileLock, Timeout
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tqdm import tqdm

from lsc_rllib.files import write_together
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.checkpoints import STATE_FILE
from lsc_rllib.plugin.stops import STEPS
from lsc_rllib.settings import write_settings
from lsc_rllib.study.signals import interruption
from lsc_rllib.team import FILE_NAME, read_header

SETTINGS_FILE, PROGRESS_FILE = "config.yaml", "progress.csv"
BAR: dict[str, Any] = {"unit": "step", "smoothing": 0.05, "mininterval": 1}
_SHOWN = ("return", "kills", "deaths", "win_rate", "success_rate")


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
    """Train to `steps`, keeping progress, a checkpoint, and the last and best teams in `folder`.

    Schedules that were not set are fitted to `steps`. It saves every `checkpoint_seconds`, at the
    end, on an error that leaves the networks sound, and on a signal, which it passes on as
    KeyboardInterrupt. A folder that holds a run is refused unless `resume` is set, which goes on
    from its checkpoint. `settings` are added to config.yaml. `report` is told the steps so far, in
    place of the progress bar.
    """
    folder = Path(folder).expanduser()
    checkpoint, progress = folder / "checkpoint", folder / PROGRESS_FILE
    algo.plan(steps)
    with alone_in(folder), interruption(lambda: algo.interruptible) as signals:
        if not resume and any(path.exists() for path in (progress, checkpoint, folder / FILE_NAME)):
            raise FileExistsError(f"{folder} already holds a run. Resume it, or choose another.")
        if (checkpoint / STATE_FILE).exists():
            algo.restore(checkpoint)
            if algo.steps >= steps and _is_whole(folder, algo.steps):
                return
            algo.best.keep(folder)  # What follows may be worse.
        elif (folder / FILE_NAME).exists():
            raise FileExistsError(f"{folder} has a team but no checkpoint to resume from.")
        length = {} if steps == algo.config.schedule_steps else {"steps": steps}
        write_settings(folder / SETTINGS_FILE, algo.settings | length | dict(settings or {}))

        due, saved = monotonic() + checkpoint_seconds, algo.steps
        try:
            with _Log(algo, steps, progress, report) as log:
                while algo.steps < steps and not signals:
                    log.add(algo.train())
                    if monotonic() >= due and algo.steps < steps:
                        saved = _save(algo, folder, algo.best.affordable and not signals, True)
                        due = monotonic() + checkpoint_seconds
        except BaseException as error:
            if signals.count(signal.SIGINT) < 2 and algo.steps > saved:
                _rescue(algo, folder, error)
            raise
        _save(algo, folder, test=not signals, mid_run=bool(signals))
    algo.check_trained()


def _is_whole(folder: Path, steps: int) -> bool:
    return (folder / FILE_NAME).exists() and read_header(folder / FILE_NAME).origin.steps == steps


def _save(algo: LSC, folder: Path, test: bool, mid_run: bool) -> int:
    algo.save(folder / "checkpoint")
    write_together(folder, algo.team_files())
    algo.best.keep(folder, test, mid_run=mid_run)
    return algo.steps


def _rescue(algo: LSC, folder: Path, error: BaseException) -> None:
    """Nothing that fails here may hide `error`."""
    try:
        if isinstance(error, FloatingPointError) or not algo.is_sound():
            algo.best.keep(folder, sound=False)
        else:
            _save(algo, folder, test=False, mid_run=True)
    except Exception as other:
        error.add_note(f"The run could not be saved: {other!r}")


class _Log(ExitStack):
    """progress.csv, TensorBoard's events, and the progress bar or `report`."""

    def __init__(
        self, algo: LSC, steps: int, path: Path, report: Callable[[int], None] | None
    ) -> None:
        super().__init__()
        self._algo, self._steps, self._report = algo, steps, report
        self._columns = _rewind(path, algo.steps)
        self._file = self.enter_context(path.open("a", encoding="utf-8", newline="", buffering=1))
        self._events = self.enter_context(
            closing(EventsWriter(str(path.resolve().parent / "events"), f".{algo.steps:012}"))
        )
        # TensorBoard drops what an earlier file has from here on.
        self._write(algo.steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._bar = self.enter_context(
            tqdm(total=steps, initial=algo.steps, disable=bool(report), **BAR)
        )
        if any(each.lost for each in algo.objectives.values()):
            self._bar.set_postfix_str("refilling replay")

    def add(self, result: dict[str, Any]) -> None:
        row, reached = _row(result, self._algo.measure_names), min(self._algo.steps, self._steps)
        self._columns = self._columns or list(row)
        table = csv.DictWriter(self._file, self._columns, extrasaction="ignore")
        if not self._file.tell():
            table.writeheader()
        table.writerow(row)
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if not isnan(v)]
        self._write(row[STEPS], summary=Summary(value=values))
        shown = [name for name in _SHOWN if name in row and not isnan(row[name])]
        figures = {name: f"{row[name]:.4g}" for name in shown or ["reward_per_step"]}
        self._bar.set_postfix(figures, refresh=False)
        self._bar.update(reached - self._bar.n)
        if self._report:
            self._report(reached)

    def _write(self, step: float, **content: Any) -> None:
        self._events.write_event(Event(wall_time=time(), step=int(step), **content))
        self._events.flush()


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"Another process is training in {folder}.") from None
    with held:
        yield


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
