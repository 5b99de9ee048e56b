"""All that a batch of teams carries from one step to the next."""

from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.channel import InFlight, discard
from lsc_rllib.structure.links import find


class TeamState(NamedTuple):
    """For the K agents of the last step. `TeamState()` is that of new episodes."""

    keys: np.ndarray = np.zeros(0, np.int64)  # [K] see `Agents.keys`.
    heads: np.ndarray = np.zeros(0, bool)  # [K]
    in_flight: InFlight = ()
    memory: np.ndarray = np.zeros((0, 0), np.float32)  # [K, 0] if there is none, or none yet.

    def of(self, agents: Agents) -> TeamState:
        """For the agents of a new step. One that was not there before starts blank."""
        if np.array_equal(keys := agents.keys, self.keys):
            return self
        rows = find(keys, self.keys)
        return TeamState(keys, _rows(self.heads, rows), self.in_flight, _rows(self.memory, rows))

    def reset(self, rows: np.ndarray) -> TeamState:
        """With new episodes in `rows` [B] bool."""
        if not rows.any():
            return self
        kept = ~rows[self.keys >> 32]
        return TeamState(
            self.keys[kept], self.heads[kept], discard(self.in_flight, rows), self.memory[kept]
        )


def _rows(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Row -1 is blank."""
    return np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])[rows]
