"""Convolutions that work out each distinct window once.

A grid world's cells are of few kinds, and neighbours see the same ones. Among 64 agents in battle,
3% of the first layer's windows are distinct, and a quarter of the second's.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from lsc_rllib.compiled import compiled
from lsc_rllib.networks.sparse import link_sums
from lsc_rllib.structure.links import Links

_MOST_DISTINCT = 0.4  # Inputs for each of a layer's windows, before plain convolutions are faster.


class Windows(NamedTuple):
    """A batch of images, as the distinct inputs of each layer."""

    cells: Tensor  # [distinct cells, channels]
    layers: list[Links]  # Into each distinct window, from each (distinct input, place in it).
    outputs: Links  # From the last layer's distinct windows to every image's.

    @classmethod
    def of(cls, images: Tensor, layers: Sequence[nn.Conv2d]) -> Windows | None:
        """None if too few are alike. `images` is [N, rows, columns, channels], float32."""
        count, *sides, channels = images.shape
        bits = images.contiguous().numpy().view(np.int32).reshape(count, -1)
        shapes = [(layer.kernel_size, layer.stride) for layer in layers]
        taps, found = _taps(*sides, channels, *shapes), []
        limits = [_MOST_DISTINCT * len(each) for each in taps[1:]] + [len(taps[-1])]
        for each, most in zip(taps, limits, strict=True):
            bits, distinct = _distinct(bits, each, int(count * most))
            if not len(distinct):
                return None
            found.append(distinct)
        cells = torch.from_numpy(found[0].view(np.float32))
        return cls(cells, [*map(_into, found[1:])], _gathering(bits.ravel()))

    def through(self, layers: Sequence[nn.Conv2d]) -> Tensor:
        """[N × rows × columns, filters] after these layers, with a ReLU after each."""
        values = self.cells
        for layer, links in zip(layers, self.layers, strict=True):
            parts = values @ layer.weight.permute(1, 2, 3, 0).flatten(1)
            bias: Any = layer.bias
            values = (link_sums(parts.view(-1, len(bias)), links) + bias).relu_()
        return link_sums(values, self.outputs)


def _into(windows: np.ndarray) -> Links:
    count, size = windows.shape
    return Links((windows * size + np.arange(size)).ravel(), np.arange(count).repeat(size), count)


def _gathering(rows: np.ndarray) -> Links:
    return Links(rows.astype(np.int64), np.arange(len(rows)), len(rows))


@cache
def _taps(rows: int, columns: int, channels: int, *shapes: Any) -> list[np.ndarray]:
    """For the cells and then each layer, [windows, size] where each is in what came before."""
    taps = [np.arange(rows * columns * channels).reshape(-1, channels)]
    for kernel, (down, across) in shapes:
        grid = np.arange(rows * columns).reshape(rows, columns)
        windows = sliding_window_view(grid, kernel)[::down, ::across]
        rows, columns = windows.shape[:2]
        taps.append(windows.reshape(rows * columns, -1))
    return [each.astype(np.uint32) for each in taps]


@compiled
def _distinct(values: np.ndarray, taps: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """[N, windows] each one's number among the distinct windows, and those; none past `most`."""
    size, bits = taps.shape[1], int(np.log2(most + 1)) + 2
    numbers = np.empty((len(values), len(taps)), np.int32)
    distinct, count = np.empty((most + 1, size), np.int32), 0
    slots = np.full(1 << bits, -1, np.int32)  # A hash table with linear probing.
    for row in range(len(values)):
        for window in range(len(taps)):
            key = 0
            for k in range(size):
                distinct[count, k] = value = values[row, taps[window, k]]
                key = key * 0x9E3779B1 + value
            slot = (key * 0x2545F4914F6CDD1D >> 64 - bits) & (len(slots) - 1)
            while slots[slot] >= 0:
                differs = 0
                for k in range(size):
                    differs |= distinct[np.uint32(slots[slot]), k] ^ distinct[count, k]
                if not differs:
                    break
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] < 0:
                if count == most:
                    return numbers, distinct[:0]
                slots[slot] = count
                count += 1
            numbers[row, window] = slots[slot]
    return numbers, distinct[:count]
