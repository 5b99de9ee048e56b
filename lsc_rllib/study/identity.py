"""A run's settings as its result holds them: equal only if they make the same run."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from hashlib import sha256
from math import isfinite
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from lsc_rllib.catalog.environments import with_files
from lsc_rllib.catalog.teams import find_team
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.networks.architecture import PARTS
from lsc_rllib.options import name_of, resolve
from lsc_rllib.plugin.creators import is_built_in
from lsc_rllib.report.results import GAME_KEYS
from lsc_rllib.settings import dotted
from lsc_rllib.study.plan import Plan

_MACHINE = ("num_cpus_for_main_process", "num_gpus")  # Where a run is made, not what it is.
_SAMPLING = ("num_env_runners",)
# Settings that go unsaid at these values, which keeps labels and titles short.
_SILENT = {key: value for key, value in dotted(Hyperparameters.defaults()) if key not in PARTS}
_SILENT |= dict.fromkeys(GAME_KEYS) | {"env_config": {}, "info_measures": None}


def identity_of(plan: Plan) -> Iterator[tuple[str, Any]]:
    """All that shapes a result, whether it was typed or is a default, and on whatever machine."""
    settings = plan.settings | {key: plan.config[key] for key in _SAMPLING} | {"steps": plan.steps}
    built_in = is_built_in(plan.config.env)
    for key, value in _leaves(settings):
        if key in ("seed", *_MACHINE) or (key in _SILENT and _is(value, _SILENT[key])):
            continue
        if key.endswith("initial_team") or (key.endswith("opponent") and built_in):
            value = with_files(value, _by_contents)
        # We read 6 and 6.0 alike, or a list and a tuple. Another's environment may not.
        is_theirs = key.partition(".")[0] == "env_config" and not built_in
        yield key, _exact(value) if is_theirs else whole(plain(value))


def plain(value: Any) -> Any:
    """As JSON has it, with code by its name."""
    ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
    return to_jsonable_python(ordered, fallback=_importable_name)


def whole(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if is_whole else value


def _is(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted key. A dict stays whole if it is empty, or if dots could not give its keys back."""
    for key, value in settings.items():
        keys = value if isinstance(value, Mapping) else ()
        if keys and all(type(each) is str and "." not in each for each in keys):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _exact(value: Any) -> Any:
    """JSON in which whatever JSON lacks is marked with its type, as in {"tuple": [1, 2]}."""
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and isfinite(value)):
        return value
    if kind is list:
        return [*map(_exact, value)]
    inner: Any
    if isinstance(value, Mapping):
        inner = sorted((_exact([*item]) for item in value.items()), key=repr)
    elif isinstance(value, set | frozenset):
        inner = sorted(map(_exact, value), key=repr)
    elif isinstance(value, np.ndarray | np.generic):
        inner = [str(value.dtype), _exact(value.tolist())]
    elif isinstance(value, list | tuple):
        inner = _exact([*value])
    elif is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, type):
        inner = _exact(vars(value))
    else:
        inner = repr(value) if isinstance(value, float | bytes) else plain(value)
    return {kind.__name__: inner}


def _by_contents(path: str) -> str:
    """Its path says nothing: the file may be replaced, or lie elsewhere on another machine."""
    return f"team {sha256(find_team(path).read_bytes()).hexdigest()[:12]}"


def _importable_name(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    with suppress(ValueError):
        if resolve("setting", name_of(value)) is value:
            return name_of(value)
    raise ValueError(
        f"A study tells runs apart by their settings, and {value!r} has no name to go by. "
        "Use a function or class from the top level of a module, with its options in env_config."
    )
