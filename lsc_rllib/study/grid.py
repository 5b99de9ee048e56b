"""From what someone asks of a study to its runs, each checked before any starts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from pydantic_core import to_jsonable_python

from lsc_rllib.catalog.environments import with_files
from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.catalog.teams import find_team
from lsc_rllib.envs.knock_out import KnockOut
from lsc_rllib.learning.recipe import Recipe
from lsc_rllib.networks.architecture import PARTS
from lsc_rllib.networks.channel import Channel
from lsc_rllib.options import Options, look_up, name_of, resolve
from lsc_rllib.plugin.envs import is_built_in
from lsc_rllib.report.results import EPISODES, Result
from lsc_rllib.settings import dotted, merge, nested
from lsc_rllib.study.plan import Plan, plan_run

MOST_RUNS = 10_000
_AXES = {"seed": (0, 1, 2, 3, 4), "method": "lsc", "env": None}
_MACHINE = ("num_cpus_for_main_process", "num_gpus")  # Where a run is made, not what it is.
_SAMPLING = ("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length")
# Settings that results of earlier releases lack, at the values that held for those.
_SILENT = {key: value for key, value in dotted(Recipe.defaults()) if key not in PARTS}


class Job(NamedTuple):
    """One team to train, and its tests. No result has anything measured yet."""

    asked: dict[str, Any]  # For `plan_run`.
    training: Result  # That of a test under the conditions of training, wanted or not.
    results: list[Result]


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
    for values in product(*axes.values()):
        asked, test = _split(merge(fixed, nested(dict(zip(axes, values, strict=True)))))
        identity = dict(_identity(plan_run(asked, None, resume=False)), episodes=own.episodes)
        for seed in own.seed:
            training = Result(settings=identity, seed=seed)
            job = jobs.setdefault(training.name, Job(asked | {"seed": seed}, training, []))
            if (result := Result(settings=identity | test, seed=seed)) not in job.results:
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
    trained = dict(given.channel) | {"delay": 0}
    tested = dict(given.channel) | given.test_channel.model_dump(exclude_unset=True)
    knock_out = given.knock_out

    if not (asked.get("topology") or asked.get("policies")):  # Or `method` does not tell.
        method = look_up("method", asked["method"], METHODS).method
        if method.topology == "none":
            trained = tested = {}
        if not method.has_heads:
            knock_out = knock_out.model_copy(update={"heads": 0})
    test = {
        "test_channel": {key: value for key, value in tested.items() if value != trained[key]},
        "knock_out": knock_out.model_dump(exclude_defaults=True) if knock_out else {},
    }
    return asked | {"channel": trained}, {key: _whole(value) for key, value in dotted(test)}


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON has them, with code by its name."""
    return to_jsonable_python(settings, fallback=_importable_name)


def _identity(plan: Plan) -> Iterator[tuple[str, Any]]:
    """All that shapes a result, whether it was typed or is a default, and on whatever machine."""
    settings = plan.settings | {key: plan.config[key] for key in _SAMPLING} | {"steps": plan.steps}
    for key, value in dotted(plain(settings)):
        if key.endswith("initial_team") or (
            key.endswith("opponent") and is_built_in(plan.config.env)
        ):
            value = with_files(value, _by_contents)
        if key not in ("seed", *_MACHINE) and (key, value) not in _SILENT.items():
            yield key, _whole(value)


def _whole(value: Any) -> Any:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if whole else value


def _by_contents(path: str) -> str:
    """Its path says nothing: the file may be replaced, or lie elsewhere on another machine."""
    return f"team {sha256(find_team(path).read_bytes()).hexdigest()[:12]}"


def _importable_name(value: Any) -> str:
    with suppress(ValueError):
        if resolve("setting", name_of(value)) is value:
            return name_of(value)
    raise ValueError(
        f"A study tells runs apart by their settings, and {value!r} has no name to go by. "
        "Use a function or class from the top level of a module, with its options in env_config."
    )


def _is_list(values: Any) -> bool:
    return isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
