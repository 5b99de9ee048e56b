"""The round part of a square image that an agent of a grid world can see."""

from functools import cache

import numpy as np

from lsc_rllib.compiled import compiled


@cache
def disc(radius: int) -> np.ndarray:
    """[k, 2] offsets (x, y) of the cells within `radius`, in reading order as MAgent has them."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return np.stack([x, y], axis=-1)[x * x + y * y <= radius * radius]


@cache
def cells(side: int) -> np.ndarray:
    """Their indices in the flattened square."""
    x, y = (disc(side // 2) + side // 2).T
    return y * side + x


@cache
def runs(side: int, channels: int) -> np.ndarray:
    """[side, 2] where each row of the disc starts and stops in the flattened image."""
    widths = np.bincount(cells(side) // side)
    starts = np.arange(side) * side + (side - widths) // 2
    return np.stack([starts, starts + widths], axis=1) * channels


@compiled
def gather(images: np.ndarray, runs: np.ndarray, scale: int, views: np.ndarray) -> None:
    """Fill `views` with the `runs` of flattened images; with a `scale`, as whole numbers."""
    factor, rounding = np.float32(scale or 1), np.float32(0.5 if scale else 0)
    for agent in range(len(images)):
        done = np.uint64(0)  # Unsigned, or each index is checked for being negative.
        for run in range(len(runs)):
            start, length = np.uint64(runs[run, 0]), np.uint64(runs[run, 1] - runs[run, 0])
            for k in range(length):
                views[agent, done + k] = images[agent, start + k] * factor + rounding
            done += length


@compiled
def scatter(views: np.ndarray, runs: np.ndarray, scale: int, images: np.ndarray) -> None:
    """Undo `gather`."""
    divisor = np.float32(scale)
    for agent in range(len(images)):
        done = np.uint64(0)
        for run in range(len(runs)):
            start, length = np.uint64(runs[run, 0]), np.uint64(runs[run, 1] - runs[run, 0])
            for k in range(length):
                images[agent, start + k] = np.float32(views[agent, done + k]) / divisor
            done += length
