"""Actions that are arrays, as plain data that a team file can hold."""

from math import inf, prod
from typing import Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import Field, PositiveInt, model_validator

from lsc_rllib.options import Options

_UNBOUNDED = 1e30  # The largest float32 often stands for infinity.


class Controls(Options):
    """The range of each number in an action. None is no bound."""

    shape: tuple[PositiveInt, ...] = Field(max_length=32)
    dtype: str = Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.low) == len(self.high) == prod(self.shape):
            raise ValueError("Each number of an action needs its two bounds")
        if not self.continuous and None in (*self.low, *self.high):
            raise ValueError("Whole numbers in an action need bounds")
        return self

    @classmethod
    def of(cls, space: Space) -> Self:
        match space:
            case spaces.MultiDiscrete():
                low, high = space.start, space.start + space.nvec - 1
            case spaces.MultiBinary():
                low, high = np.zeros(space.shape), np.ones(space.shape)
            case spaces.Box():
                low, high = space.low, space.high
            case _:
                raise ValueError(
                    f"LSC cannot choose from {space}. Wrap the environment so that its actions "
                    "are Discrete, MultiDiscrete, MultiBinary or Box."
                )
        lows, highs = (
            [float(x) if abs(x) < _UNBOUNDED else None for x in each.ravel().tolist()]
            for each in (low, high)
        )
        fields = {"shape": space.shape, "dtype": str(space.dtype), "low": lows, "high": highs}
        return cls.parse(fields, "action")

    def __str__(self) -> str:
        return f"{'Box' if self.continuous else 'MultiDiscrete'} of shape {self.shape}"

    @property
    def continuous(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def counts(self) -> list[int]:
        """A network's outputs for each number: one for each choice, or one mean."""
        if self.continuous:
            return [1] * len(self.low)
        return [int(n) for n in np.array(self.high) - np.array(self.low) + 1]

    @property
    def limits(self) -> list[tuple[float, float]]:
        """Of each number that a network gives, past which the action stays the same."""
        pairs = zip(self.low, self.high, strict=True)
        return [(-inf if low is None else -1, inf if high is None else 1) for low, high in pairs]

    def decode(self, chosen: np.ndarray) -> np.ndarray:
        """[N, *shape] from [N, k] indices, or from numbers for which ±1 are the bounds."""
        low, high = np.array([self.low, self.high], float)  # None becomes NaN.
        if self.continuous:
            half = np.nan_to_num((high - low) / 2, nan=1)
            middle = np.nan_to_num(np.where(np.isnan(low), high - 1, low + half))
            values = np.fmin(np.fmax(middle + half * chosen, low), high)
        else:
            values = low + chosen
        return values.astype(self.dtype).reshape(-1, *self.shape)
