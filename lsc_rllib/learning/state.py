"""All that a batch of teams carries from one step to the next."""

from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.channel import InFlight, discard


class TeamState(NamedTuple):
    """For the K agents of the last step. `TeamState()` is that of new episodes."""

    keys: np.ndarray = np.zeros(0, np.int64)  # [K] see `Agents.keys`.
    heads: np.ndarray = np.zeros(0, bool)  # [K]
    in_flight: InFlight = ()

    def of(self, agents: Agents) -> TeamState:
        """For the agents of a new step. One that was not there before starts blank."""
        if np.array_equal(keys := agents.keys, self.keys):
            return self
        return TeamState(keys, np.isin(keys, self.keys[self.heads]), self.in_flight)

    def reset(self, rows: np.ndarray) -> TeamState:
        """With new episodes in `rows` [B] bool."""
        if not rows.any():
            return self
        kept = ~rows[self.keys >> 32]
        return TeamState(self.keys, self.heads & kept, discard(self.in_flight, rows))
