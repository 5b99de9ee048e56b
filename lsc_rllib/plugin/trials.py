"""Independent pieces of work, run as Tune trials."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from logging import getLogger
from pathlib import Path
from shutil import rmtree
from time import monotonic
from typing import Any, NamedTuple
from unittest.mock import patch

from ray import tune

from lsc_rllib.plugin.algorithm import LSC

Report = Callable[[int], None]
_REPORT_SECONDS = 2  # A trial waits for each report to be taken.
_SAVE_SECONDS = 60  # After a stop, for an environment that hangs.


class Trial(NamedTuple):
    # Runs in an actor, and reports its steps so far. A report raises KeyboardInterrupt to stop it.
    work: Callable[[Report], None]
    config: dict[str, Any]  # Of the LSC that it will build, for its resources.
    on_steps: Report  # These run in the driver.
    on_end: Callable[[], None]  # Also if its process died.


@patch.dict(os.environ, RAY_AIR_NEW_OUTPUT="0")  # The new output prints tables at verbose=0.
@patch.dict(os.environ, TUNE_DISABLE_SIGINT_HANDLER="1")  # Tune's would kill trials as they save.
@patch.object(getLogger("ray.tune.tune"), "disabled", True)  # Its advice on resuming is wrong here.
@patch.object(getLogger("ray.tune.analysis.experiment_analysis"), "disabled", True)
def run_trials(trials: Sequence[Trial], folder: Path, stop: Sequence[int]) -> None:
    """As many at once as there is room for. `folder` is scratch space that every node sees.

    Once `stop` holds a signal, it waits for the work under way, and raises KeyboardInterrupt.
    """
    rmtree(folder, ignore_errors=True)
    folder.mkdir()
    flag = folder.resolve() / "stop"
    requests = [LSC.default_resource_request(trial.config) for trial in trials]
    trainable = tune.with_parameters(_work, works=[trial.work for trial in trials], flag=flag)
    relay = _Relay(trials, stop, flag)
    with suppress(_Stopped):
        tune.run(
            tune.with_resources(trainable, lambda config: requests[config["index"]]),
            config={"index": tune.grid_search(range(len(trials)))},
            storage_path=str(folder.resolve()),
            callbacks=[relay],
            reuse_actors=True,  # A new one takes seconds to import torch and RLlib.
            raise_on_failed_trial=False,
            verbose=0,
        )
    rmtree(folder, ignore_errors=True)
    if relay.ended < len(trials):
        raise KeyboardInterrupt


def _work(config: dict[str, int], works: Sequence[Callable[[Report], None]], flag: Path) -> None:
    due = 0.0

    def report(steps: int) -> None:
        nonlocal due
        if flag.exists():
            raise KeyboardInterrupt
        if monotonic() >= due:
            tune.report({"steps": steps})
            due = monotonic() + _REPORT_SECONDS

    tune.report({"steps": 0})  # Tune prints a line for a trial that ends without any report.
    with suppress(KeyboardInterrupt):
        if not flag.exists():
            works[config["index"]](report)


class _Stopped(Exception):
    """It ends Tune's loop. A `Stopper` would be pickled, and so cannot see the relay."""


class _Relay(tune.Callback):
    def __init__(self, trials: Sequence[Trial], stop: Sequence[int], flag: Path) -> None:
        self._trials, self._stop, self._flag, self.ended = trials, stop, flag, 0
        self._under_way: set[int] = set()  # Those that began before the flag was raised.
        self._deadline: float | None = None

    def on_trial_start(self, *, trial: Any, **_: Any) -> None:
        if self._deadline is None:
            self._under_way.add(trial.config["index"])

    def on_trial_result(self, *, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self._trials[trial.config["index"]].on_steps(result.get("steps", 0))

    def on_trial_complete(self, *, trial: Any, **_: Any) -> None:
        self._under_way.discard(trial.config["index"])
        if not self._stop:
            self._trials[trial.config["index"]].on_end()
            self.ended += 1

    on_trial_error = on_trial_complete

    def on_step_end(self, **_: Any) -> None:
        if self._stop:
            self._flag.touch()
            self._deadline = self._deadline or monotonic() + _SAVE_SECONDS
            if not self._under_way or monotonic() > self._deadline:
                raise _Stopped
