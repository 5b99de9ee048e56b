"""Offsets: a rotary position encoding (Su et al., 2021) that tells where a message is from.

A message is read as complex numbers, and number k arrives turned by the angle ω_k · (x_i - x_j).
That is a turn by ω_k · x_i as it leaves i, and one by -ω_k · x_j as it, or a sum, reaches j.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.networks.sparse import index

# Stored teams depend on both.
_GOLDEN_ANGLE, _LONGEST = np.pi * (3 - 5**0.5), 10


class Rotary(NamedTuple):
    """Where N nodes are. `Rotary()` is for messages that do not tell."""

    turns: Tensor | None = None  # [N, M / 2] exp(i ω_k · x)

    @classmethod
    def of(cls, positions: np.ndarray | Tensor, wavelength: float, size: int, like: Tensor) -> Self:
        points = index(positions, like).double()  # The origin may be far away.
        cycles = points @ index(frequencies(wavelength, size // 2, points.shape[1]), like)
        angles = (cycles - cycles.round()).to(like.dtype).mul_(2 * np.pi)
        return cls(torch.complex(angles.cos(), angles.sin()))

    def at(self, nodes: Tensor) -> Rotary:
        if self.turns is None:
            return self
        parts = torch.view_as_real(self.turns)  # ONNX cannot index complex numbers.
        return Rotary(torch.view_as_complex(parts.index_select(0, nodes)))

    def leave(self, values: Tensor) -> Tensor:
        """[N, M] from each node's own frame to the one that all share."""
        return values if self.turns is None else _turn(values, self.turns)

    def reach(self, values: Tensor) -> Tensor:
        """Undo `leave`."""
        return values if self.turns is None else _turn(values, self.turns.conj())


@cache
def frequencies(shortest: float, count: int, dimensions: int) -> np.ndarray:
    """[dimensions, count] ω ÷ 2π: ever longer waves, in directions that are spread evenly."""
    pair, second = np.divmod(np.arange(dimensions)[:, None], 2)
    directions = np.cos(np.arange(count) * _GOLDEN_ANGLE ** (pair + 1) - second * np.pi / 2)
    lengths = np.geomspace(shortest, _LONGEST * shortest, count)
    return directions / np.linalg.norm(directions, axis=0) / lengths


def _turn(values: Tensor, turns: Tensor) -> Tensor:
    numbers = torch.view_as_complex(values.view(*turns.shape, 2))
    return torch.view_as_real(numbers * turns).view_as(values)
