"""What each agent carries to its next step: a recurrent state, and a trail of where it has been."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.networks.sparse import index

SIZE = 64
_MARK, _FADE = 0.15, 0.95  # Of a trail, in each step. Stored teams depend on both.


class Past(NamedTuple):
    """Where each of N agents gets its last state from."""

    stored: np.ndarray  # [N, k] see `Architecture.remembered`.
    previous: np.ndarray  # [N] its own row one step earlier in the batch, or -1 for `stored`.


def extended(trail: Tensor, here: Rotary) -> Tensor:
    """[N, M] a fading sum of the places' turns. `Rotary.reach` gives it as seen from a new one."""
    assert here.turns is not None
    return torch.add(_FADE * trail, torch.view_as_real(here.turns).flatten(1), alpha=_MARK)


class Memory(nn.Module):
    """A GRU, unrolled over those steps of a batch that follow one another."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(inputs, SIZE)

    def forward(self, inputs: Tensor, stored: np.ndarray, previous: np.ndarray) -> Tensor:
        waves, places = [np.flatnonzero(previous < 0)], np.full(len(previous) + 1, -1)
        earlier = []  # For each later wave, where its agents are in the one before.
        while len(waves[-1]):
            places[:], places[waves[-1]] = -1, np.arange(len(waves[-1]))
            waves.append(np.flatnonzero(places[previous] >= 0))
            earlier.append(places[previous[waves[-1]]])

        order = np.concatenate(waves)
        first, *later = inputs.index_select(0, index(order, inputs)).split([*map(len, waves)])
        states = [self.cell(first, index(stored[waves[0]], inputs).to(inputs.dtype))]
        for wave, rows in zip(later[:-1], earlier, strict=False):
            states.append(self.cell(wave, states[-1].index_select(0, index(rows, inputs))))
        return torch.cat(states).index_select(0, index(order.argsort(), inputs))
