"""Each agent's recurrent state."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.networks.sparse import index

SIZE = 64


class Past(NamedTuple):
    """Where each of N agents gets its last state from."""

    stored: np.ndarray  # [N, k] see `Architecture.remembered`.
    previous: np.ndarray  # [N] its own row one step earlier in the batch, or -1 for `stored`.


class Memory(nn.Module):
    """A GRU, unrolled over those steps of a batch that follow one another."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(inputs, SIZE)

    def forward(self, inputs: Tensor, past: Past) -> Tensor:
        stored, previous = past
        waves, places = [np.flatnonzero(previous < 0)], np.full(len(previous) + 1, -1)
        earlier = []  # For each later wave, where its agents are in the one before.
        while len(waves[-1]):
            places[:], places[waves[-1]] = -1, np.arange(len(waves[-1]))
            waves.append(np.flatnonzero(places[previous] >= 0))
            earlier.append(places[previous[waves[-1]]])

        order = np.concatenate(waves)
        first, *later = inputs.index_select(0, index(order, inputs)).split([*map(len, waves)])
        states = [self.cell(first, index(stored[waves[0], :SIZE], inputs).to(inputs.dtype))]
        for wave, rows in zip(later[:-1], earlier, strict=False):
            states.append(self.cell(wave, states[-1].index_select(0, index(rows, inputs))))
        return torch.cat(states).index_select(0, index(order.argsort(), inputs))
