"""From what someone asks of a study to its runs, each checked before any starts."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from lsc_rllib.envs.knock_out import KnockOut
from lsc_rllib.networks.channel import Channel
from lsc_rllib.options import Options
from lsc_rllib.plugin.methods import BUILT_IN, find_method
from lsc_rllib.report.results import EPISODES, Result
from lsc_rllib.settings import dotted, merge, nested
from lsc_rllib.study.fingerprint import digest
from lsc_rllib.study.identity import identity_of, whole
from lsc_rllib.study.own_code import Fingerprinter
from lsc_rllib.study.plan import plan_run

MOST_RUNS = 10_000
_AXES = {"seed": (0, 1, 2, 3, 4), "method": "lsc", "env": None}


class Job(NamedTuple):
    """One team to train, and its tests. No result has anything measured yet."""

    asked: dict[str, Any]  # For `plan_run`.
    training: Result  # That of a test under the conditions of training, wanted or not.
    results: list[Result]
    modules: dict[str, str]  # The state in which a worker must find each.


class _Own(Options):
    seed: tuple[NonNegativeInt, ...] = Field(min_length=1)
    episodes: PositiveInt


class _Conditions(Options):
    channel: Channel
    test_channel: Channel
    knock_out: KnockOut


def jobs_of(settings: Mapping[str, Any]) -> list[Job]:
    """Seed by seed, so that a study cut short has some of everything."""
    fixed = {"num_cpus_for_main_process": 1, **settings}
    grid, episodes = fixed.pop("grid", None) or {}, fixed.pop("episodes", EPISODES)
    if not isinstance(grid, Mapping):
        raise ValueError(f"grid must give a list of values for each key, not {grid!r}.")
    _check_keys(grid)
    axes = dict(dotted(grid))
    for key in axes.keys() & dict(dotted(fixed)):
        raise ValueError(f"{key} is set both in the grid and outside it.")
    for key, default in _AXES.items():
        values = fixed.pop(key, axes.get(key, default))
        axes[key] = values if _is_list(values) else [values]
    for key, values in axes.items():
        if not (_is_list(values) and len(values)):
            raise ValueError(f"{key} needs a list of values to try, not {values!r}.")
    axes = {key: v.tolist() if isinstance(v, np.ndarray) else v for key, v in axes.items()}
    if (count := prod(map(len, axes.values()))) > MOST_RUNS:
        raise ValueError(f"That is {count:,} runs, and a study takes at most {MOST_RUNS:,}.")
    own = _Own.parse({"seed": tuple(axes.pop("seed")), "episodes": episodes}, "setting")

    jobs: dict[str, Job] = {}
    fingerprint = Fingerprinter()
    for values in product(*axes.values()):
        asked, test = _split(merge(fixed, nested(dict(zip(axes, values, strict=True)))))
        plan = plan_run(asked, None, resume=False)
        identity = dict(identity_of(plan), episodes=own.episodes)
        code, modules = fingerprint(plan.settings | dict(plan.config.parts()))
        if (name := asked["method"]) not in BUILT_IN:  # It may be registered anew.
            code = code | {f"method {name}": digest([str(find_method(name).method)])}
        asked |= plan.config.hyperparameters().settings()  # A survey may go otherwise next time.
        for seed in own.seed:
            training = Result(settings=identity, code=code, seed=seed)
            job = jobs.setdefault(training.name, Job(asked | {"seed": seed}, training, [], modules))
            result = Result(settings=identity | test, code=code, seed=seed)
            if result not in job.results:
                job.results.append(result)
    return sorted(jobs.values(), key=lambda job: own.seed.index(job.training.seed))


def _split(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for training, and by dotted key how the test differs.

    What cannot touch a method is dropped, so `idqn` runs once however many channels there are.
    """
    given = _Conditions.parse(
        {key: settings.get(key) or {} for key in _Conditions.model_fields}, "setting"
    )
    asked = {key: value for key, value in settings.items() if key not in _Conditions.model_fields}
    trained = dict(given.channel)
    tested = dict(given.channel) | given.test_channel.model_dump(exclude_unset=True)
    knock_out = given.knock_out

    if not (asked.get("topology") or asked.get("policies")):  # Or `method` does not tell.
        method = find_method(asked["method"]).method
        if method.topology == "none":
            trained = tested = {}
        if not method.has_heads:
            knock_out = knock_out.model_copy(update={"heads": 0})
    test = {
        "test_channel": {key: value for key, value in tested.items() if value != trained[key]},
        "knock_out": knock_out.model_dump(exclude_defaults=True) if knock_out else {},
    }
    return asked | {"channel": trained}, {key: whole(value) for key, value in dotted(test)}


def _check_keys(grid: Mapping[Any, Any]) -> None:
    for key, values in grid.items():
        if not isinstance(key, str):
            raise ValueError(f"A grid's keys are text, unlike {key!r}. List whole dicts to try.")
        if isinstance(values, Mapping):
            _check_keys(values)


def _is_list(values: Any) -> bool:
    return isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
