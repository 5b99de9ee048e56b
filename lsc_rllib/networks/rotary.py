"""Offsets: a rotary position encoding (Su et al., 2021) that tells where a message is from.

A message is read as complex numbers, and number k arrives turned by the angle ω_k · (x_i - x_j).
That is a turn by ω_k · x_i as it leaves i, and one by -ω_k · x_j as it, or a sum, reaches j.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.compiled import compiled
from lsc_rllib.networks.sparse import index, takes_loops

# Stored teams depend on both.
_GOLDEN_ANGLE, _LONGEST = np.pi * (3 - 5**0.5), 10


class Rotary(NamedTuple):
    """Where N nodes are. `Rotary()` is for messages that do not tell."""

    turns: Tensor | None = None  # [N, M / 2] exp(i ω_k · x)

    @classmethod
    def of(cls, positions: np.ndarray | Tensor, wavelength: float, size: int, like: Tensor) -> Self:
        waves = frequencies(wavelength, size // 2, positions.shape[1])
        if takes_loops(like) and like.dtype == torch.float32:
            return cls(torch.from_numpy(_turns(np.ascontiguousarray(positions, float), waves)))
        cycles = index(positions, like).double() @ index(waves, like)  # The origin may be far away.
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


@compiled
def _turns(points: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """By the series for half of each angle, which is several times as fast as torch's sine."""
    turns, cycles = np.empty((len(points), waves.shape[1]), np.complex64), np.empty(waves.shape[1])
    parts, one = turns.view(np.float32), np.float32(1)
    for node in range(len(points)):
        cycles[:] = 0
        for axis in range(len(waves)):
            for k in range(len(cycles)):
                cycles[k] += points[node, axis] * waves[axis, k]
        for k in range(len(cycles)):
            half, cos, sin = np.float32(np.pi * (cycles[k] - np.rint(cycles[k]))), one, one
            for n in range(12, 0, -2):
                cos = one - cos * half * half * np.float32(1 / (n * (n - 1)))
                sin = one - sin * half * half * np.float32(1 / (n * (n + 1)))
            sin *= half
            parts[node, 2 * k], parts[node, 2 * k + 1] = cos * cos - sin * sin, (sin + sin) * cos
    return turns
