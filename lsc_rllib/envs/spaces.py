"""What one agent sees and does, and the compact form in which its view travels."""

from functools import cache
from math import prod

import numpy as np
from gymnasium.spaces import Box
from pydantic import PositiveInt

from lsc_rllib.options import Options


@cache
def disc(radius: int) -> np.ndarray:
    """[k, 2] offsets (x, y) of the cells within `radius`, in reading order as MAgent has them."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return np.stack([x, y], axis=-1)[x * x + y * y <= radius * radius]


@cache
def _visible_cells(side: int) -> np.ndarray:
    x, y = (disc(side // 2) + side // 2).T
    return y * side + x


class Spaces(Options):
    """The observation and actions of each agent of a team.

    A *view* is an observation flattened, less the cells that are never visible, and as bytes
    where that is lossless. Worlds, replay and networks deal in views only.
    """

    shape: tuple[PositiveInt, ...]
    actions: PositiveInt
    low: float
    high: float
    round_view: bool = False  # A [y, x, channel] square that is blank outside its disc.
    scale: PositiveInt | None = None  # Observations times this are whole numbers below 256.

    def __str__(self) -> str:
        return f"{'×'.join(map(str, self.shape))} observations and {self.actions} actions"

    @property
    def cells(self) -> np.ndarray:
        """Indices of the visible cells in a round view's flattened square."""
        return _visible_cells(self.shape[0])

    @property
    def width(self) -> int:
        return len(self.cells) * self.shape[-1] if self.round_view else prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.scale else np.float32)

    @property
    def view_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def box(self, *leading: int) -> Box:
        return Box(self.low, self.high, (*leading, *self.shape), np.float32)

    def check(self, observations: np.ndarray) -> np.ndarray:
        """Refuse a stack of observations that `encode` would garble."""
        if observations.shape[1:] != self.shape:
            raise ValueError(
                f"Each observation must have shape {self.shape}, not {observations.shape[1:]}."
            )
        if observations.size:
            low, high = observations.min(), observations.max()
            if not self.low <= low <= high <= self.high:
                raise ValueError(
                    f"Observations must lie in [{self.low}, {self.high}], not [{low}, {high}]."
                )
        return observations

    def encode(self, observations: np.ndarray) -> np.ndarray:
        """[n, *shape] observations to new [n, width] views."""
        n = len(observations)
        if self.scale:
            observations = observations * np.float32(self.scale)
            observations += np.float32(0.5)
        views = observations.astype(self.dtype)
        if self.round_view:
            views = views.reshape(n, self.shape[0] ** 2, self.shape[-1]).take(self.cells, axis=1)
        return views.reshape(n, self.width)

    def decode(self, views: np.ndarray) -> np.ndarray:
        """[n, width] views to new [n, *shape] observations."""
        n = len(views)
        if self.round_view:
            cell = np.dtype((np.void, self.shape[-1] * views.itemsize))  # Copies whole cells.
            square = np.zeros((n, self.shape[0] ** 2), cell)
            square[:, self.cells] = views.view(cell)
            views = square.view(views.dtype)
        return np.divide(views, self.scale or 1, dtype=np.float32).reshape(n, *self.shape)
