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
from lsc_rllib.catalog.teams import find_team
from lsc_rllib.options import Options, name_of, resolve
from lsc_rllib.plugin.envs import is_built_in
from lsc_rllib.report.results import EPISODES, Result
from lsc_rllib.settings import dotted, merge, nested
from lsc_rllib.study.plan import Plan, plan_run

MOST_RUNS = 10_000
_AXES = {"seed": (0, 1, 2, 3, 4), "method": "lsc", "env": None}
_MACHINE = ("num_cpus_for_main_process", "num_gpus")  # Where a run is made, not what it is.
_SAMPLING = ("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length")


class Job(NamedTuple):
    result: Result  # With nothing measured yet.
    asked: dict[str, Any]  # For `plan_run`.


class _Own(Options):
    seed: tuple[NonNegativeInt, ...] = Field(min_length=1)
    episodes: PositiveInt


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

    variants = []
    for values in product(*axes.values()):
        asked = merge(fixed, nested(dict(zip(axes, values, strict=True))))
        plan = plan_run(asked, None, resume=False)
        variants.append((dict(_identity(plan), episodes=own.episodes), asked))
    jobs = [
        Job(Result(settings=identity, seed=seed), asked | {"seed": seed})
        for seed in own.seed
        for identity, asked in variants
    ]
    return [*{job.result.name: job for job in jobs}.values()]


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
        if key not in ("seed", *_MACHINE):
            whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
            yield key, int(value) if whole else value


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
