"""How long a Tune trial will run, which Tune does not tell it."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from math import ceil
from typing import Any

from ray.tune.experiment.trial import TRIAL_INFO
from ray.tune.utils import flatten_dict

STEPS = "num_env_steps_sampled_lifetime"
_EXACT = (STEPS, "num_env_steps_sampled", "timesteps_total")
_GROWING = (
    *("training_iteration", "time_total_s", "agent_timesteps_total", "num_env_steps_trained"),
    *("num_agent_steps_sampled", "num_agent_steps_sampled_lifetime", "num_agent_steps_trained"),
)


def with_stop(make: Callable[..., None], trainable: type) -> Callable[..., None]:
    """`_TrialInfo.__init__`, which also hands each trial of this class its `stop`."""

    def init(info: Any, trial: Any) -> None:
        make(info, trial)
        if issubclass(trial.get_trainable_cls(), trainable):
            info.stop = dict(trial.stopping_criterion)
            if "steps" in info.stop:
                raise ValueError(
                    f"`steps` is an episode's length, so that stop may never come. Use {STEPS} "
                    "for the run's length, or env_runners/episode_len_mean for an episode's."
                )

    return init


def stop_of(config: Any) -> dict[str, float]:
    return getattr(config.get(TRIAL_INFO), "stop", {}) if isinstance(config, dict) else {}


def length(stop: Mapping[str, float], result: Mapping[str, Any]) -> int | None:
    """The steps at which the first criterion will be met, going by the pace so far."""
    lengths = []
    for key, limit in stop.items():
        key = key.removeprefix("counters/").removeprefix("info/")
        if key in _EXACT:
            lengths.append(limit)
        elif key in _GROWING and result.get(key):
            lengths.append(limit * result[STEPS] / result[key])
    return max(ceil(min(*lengths, 1e18)), 1) if lengths else None


def check_reachable(stop: Mapping[str, float], result: Mapping[str, Any]) -> None:
    """Tune goes on for ever if no criterion is reported. A user's own may yet come."""
    reported = flatten_dict(dict(result))
    if stop.keys().isdisjoint(reported):
        for key in (key for key in stop if not key.startswith("evaluation")):
            if near := [STEPS] if "steps" in key else get_close_matches(key, reported, 1, 0.85):
                raise ValueError(f"No result has {key!r} to stop at. Did you mean {near[0]!r}?")
