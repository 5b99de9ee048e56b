"""The arrays inside any Gymnasium observation, as plain data that a team file can hold."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from lsc_rllib.options import Options

Path = tuple[str | int, ...]


class Leaf(Options):
    """One array of an observation, found by following `path` through its dicts and tuples."""

    path: Path
    shape: tuple[NonNegativeInt, ...] = Field(max_length=32)
    classes: tuple[tuple[int, PositiveInt], ...] = ()  # (first, count) of each value, if one-hot.
    unit: PositiveFloat = 1  # Networks see the values divided by this.
    fits_bytes: bool = True

    @property
    def width(self) -> int:
        return sum(count for _, count in self.classes) or prod(self.shape)

    def flatten(self, observations: Sequence[Any]) -> np.ndarray:
        """[n, width]"""
        name = "".join(["observation", *(f"[{key!r}]" for key in self.path)])
        try:
            for key in self.path:
                observations = [each[key] for each in observations]
            values = np.array(observations)
            finite = np.isfinite(values).all()
        except LookupError, TypeError, ValueError:
            raise ValueError(f"Each {name} must be numbers of shape {self.shape}.") from None
        if values.shape[1:] != self.shape:
            raise ValueError(f"Each {name} must have shape {self.shape}, not {values.shape[1:]}.")
        if not finite:
            raise ValueError(f"An {name} holds NaN or infinity.")
        values = values.reshape(len(values), -1)
        if self.classes:
            pairs = zip(values.T, self.classes, strict=True)
            values = np.hstack([v[:, None] == np.arange(a, a + n) for v, (a, n) in pairs])
            if values.sum() != len(values) * len(self.classes):
                raise ValueError(f"An {name} is outside its space.")
        elif self.fits_bytes and (values != values.astype(np.uint8)).any():
            raise ValueError(f"An {name} is outside its space, which holds only bytes.")
        return values


def space_of(leaves: Sequence[Leaf], size: int, depth: int = 0) -> Space:
    """That of `size` such observations, stacked array by array."""
    leaf = leaves[0]
    if len(leaf.path) > depth:
        keys = sorted({each.path[depth] for each in leaves})
        inner = [space_of([e for e in leaves if e.path[depth] == k], size, depth + 1) for k in keys]
        named = isinstance(keys[0], str)
        return (
            spaces.Dict(dict(zip(map(str, keys), inner, strict=True)))
            if named
            else spaces.Tuple(inner)
        )
    shape = (size, *leaf.shape)
    if leaf.classes:
        starts, counts = (np.resize(each, shape) for each in zip(*leaf.classes, strict=True))
        return spaces.MultiDiscrete(counts, start=starts)
    if leaf.fits_bytes:
        return spaces.Box(0, leaf.unit, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape)


def leaves_of(space: Space, path: Path = ()) -> Iterator[Leaf]:
    match space:
        case spaces.Dict():
            for key, inner in space.items():
                yield from leaves_of(inner, (*path, key))
        case spaces.Tuple():
            for index, inner in enumerate(space):
                yield from leaves_of(inner, (*path, index))
        case spaces.Discrete():
            yield Leaf(path=path, shape=(), classes=((int(space.start), int(space.n)),))
        case spaces.MultiDiscrete():
            classes = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
            yield Leaf(path=path, shape=space.shape, classes=tuple(classes))
        case spaces.MultiBinary():
            yield Leaf(path=path, shape=space.shape)
        case spaces.Box():
            low, high = float(space.low.min(initial=0)), float(space.high.max(initial=1))
            fits = not np.issubdtype(space.dtype, np.floating) and low >= 0 and high <= 255
            yield Leaf(path=path, shape=space.shape, unit=high if fits else 1, fits_bytes=fits)
        case _:
            raise ValueError(
                f"LSC cannot read {type(space).__name__} observations. It takes Box, Discrete, "
                "MultiDiscrete and MultiBinary, and any Dict or Tuple of them."
            )
