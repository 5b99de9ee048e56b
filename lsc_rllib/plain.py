"""An environment's options as JSON or YAML can hold them, such that they come back the same.

What those lack becomes {"$type": parts}. What cannot come back without running code is `Missing`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from math import isfinite, prod
from pathlib import Path
from typing import Any

import numpy as np

from lsc_rllib.options import name_of

MOST_DEPTH = 32
_MOST_ITEMS = 20_000  # In one option.


@dataclass(frozen=True)
class Missing:
    """Stands for a value that has to be given again."""

    name: str


def _array(parts: list[Any]) -> np.ndarray:
    dtype, shape, values = np.dtype(parts[0]), *parts[1:]
    if dtype.itemsize > 1024 or dtype.kind not in "biufU" or len(values) != prod(shape):
        raise ValueError(f"no array has type {dtype}, shape {shape} and {len(values)} values")
    return np.array(values, dtype).reshape(shape)


# For each type: its parts, and the way back from them.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "$tuple": (tuple, list, tuple),
    "$set": (set, lambda items: sorted(items, key=repr), set),
    "$frozenset": (frozenset, lambda items: sorted(items, key=repr), frozenset),
    "$dict": (dict, lambda pairs: [*map(list, pairs.items())], dict),
    "$float": (float, repr, float),
    "$bytes": (bytes, bytes.hex, bytes.fromhex),
    "$range": (range, lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
    "$path": (type(Path()), str, Path),
    "$date": (date, date.isoformat, date.fromisoformat),
    "$datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "$array": (np.ndarray, lambda a: [a.dtype.str, [*a.shape], a.ravel().tolist()], _array),
    "$scalar": (np.generic, np.asarray, lambda array: array[()]),
    "$missing": (Missing, lambda missing: missing.name, Missing),
}
_TAGS = {kind: tag for tag, (kind, *_) in _TYPES.items()}


def encode(options: Mapping[Any, Any]) -> dict[str, Any]:
    def whole(value: Any) -> Any:
        try:
            return _encode(value, iter(range(_MOST_ITEMS)), 0)
        except StopIteration:  # Too large or deep.
            return {"$missing": name_of(type(value))}

    if not _is_plain(options := dict(options)):
        return {"$dict": [[whole(key), whole(value)] for key, value in options.items()]}
    return {key: whole(value) for key, value in options.items()}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(decode, value)]
    if not isinstance(value, dict):
        return value
    inner = {key: decode(each) for key, each in value.items()}
    if len(inner) == 1 and (tag := next(iter(inner))) in _TYPES:
        try:
            return _TYPES[tag][2](inner[tag])
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise ValueError(f"Bad {tag}: {error}.") from None
    return inner


def missing(value: Any, key: str = "") -> Iterator[str]:
    """Each `Missing` in it, with the dotted key that leads there."""
    if isinstance(value, Missing):
        yield f"{key} ({value.name})"
    elif isinstance(value, Mapping):
        for inner, each in value.items():
            yield from missing([inner], key)
            yield from missing(each, f"{key}.{inner}" if key else str(inner))
    elif isinstance(value, list | tuple | set | frozenset):
        for each in value:
            yield from missing(each, key)


def _encode(value: Any, budget: Iterator[int], depth: int) -> Any:
    next(budget)
    kind = np.generic if isinstance(value, np.generic) else type(value)
    if depth > MOST_DEPTH // 2 or (kind is np.ndarray and value.size > _MOST_ITEMS):
        raise StopIteration
    if value is None or kind in (bool, int, str) or (kind is float and isfinite(value)):
        return value
    if kind is list:
        return [_encode(each, budget, depth + 1) for each in value]
    if kind is dict and _is_plain(value):
        return {key: _encode(each, budget, depth + 1) for key, each in value.items()}
    if kind not in _TAGS or (kind in (np.ndarray, np.generic) and value.dtype.kind not in "biufU"):
        return {"$missing": name_of(value)}
    return {_TAGS[kind]: _encode(_TYPES[_TAGS[kind]][1](value), budget, depth + 1)}


def _is_plain(pairs: dict[Any, Any]) -> bool:
    return all(type(key) is str and key not in _TYPES for key in pairs)
