"""Independent pieces of work, run as Tune trials."""

import os
from collections.abc import Callable, Sequence
from logging import getLogger
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from unittest.mock import patch

from ray import tune

from lsc_rllib.plugin.algorithm import LSC

Report = Callable[[int], None]
_REPORT_SECONDS = 2  # A trial waits for each report to be taken.


class Trial(NamedTuple):
    work: Callable[[Report], None]  # Runs in an actor, and reports its steps so far.
    config: dict[str, Any]  # Of the LSC that it will build, for its resources.
    on_steps: Report  # These run in the driver.
    on_end: Callable[[], None]  # Also if its process died.


@patch.dict(os.environ, RAY_AIR_NEW_OUTPUT="0")  # The new output prints tables at verbose=0.
@patch.object(getLogger("ray.tune.tune"), "disabled", True)  # Its advice on resuming is wrong here.
@patch.object(getLogger("ray.tune.analysis.experiment_analysis"), "disabled", True)
def run_trials(trials: Sequence[Trial], folder: Path) -> None:
    """As many at once as there is room for. Tune keeps its own files in `folder`."""
    requests = [LSC.default_resource_request(trial.config) for trial in trials]
    trainable = tune.with_parameters(_work, works=[trial.work for trial in trials])
    relay = _Relay(trials)
    tune.run(
        tune.with_resources(trainable, lambda config: requests[config["index"]]),
        config={"index": tune.grid_search(range(len(trials)))},
        storage_path=str(folder.resolve()),
        callbacks=[relay],
        reuse_actors=True,  # A new one takes seconds to import torch and RLlib.
        raise_on_failed_trial=False,
        verbose=0,
    )
    if relay.ended < len(trials):  # Tune swallows Ctrl-C.
        raise KeyboardInterrupt


def _work(config: dict[str, int], works: Sequence[Callable[[Report], None]]) -> None:
    due = 0.0

    def report(steps: int) -> None:
        nonlocal due
        if monotonic() >= due:
            tune.report({"steps": steps})
            due = monotonic() + _REPORT_SECONDS

    works[config["index"]](report)


class _Relay(tune.Callback):
    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials, self.ended = trials, 0

    def on_trial_result(self, *, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self._trials[trial.config["index"]].on_steps(result.get("steps", 0))

    def on_trial_complete(self, *, trial: Any, **_: Any) -> None:
        self._trials[trial.config["index"]].on_end()
        self.ended += 1

    on_trial_error = on_trial_complete
