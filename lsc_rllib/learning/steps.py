"""Team steps as learning gets them."""

from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.state import find
from lsc_rllib.networks import memory
from lsc_rllib.networks.team_network import Inputs, TeamNetwork


class Steps(NamedTuple):
    """B steps of N agents in all. The columns are those of `Frames`."""

    agents: Agents
    heads: np.ndarray
    weights: np.ndarray
    actions: np.ndarray
    context: np.ndarray
    episodes: np.ndarray  # [B]
    times: np.ndarray  # [B]

    def inputs(self, network: TeamNetwork, rng: np.random.Generator) -> Inputs:
        inputs = network.replayed(self.agents, self.heads, rng)
        if not network.architecture.memory:
            return inputs
        return inputs._replace(past=memory.Past(self.context[:, : memory.SIZE], self.shifted(-1)))

    def states(self, network: TeamNetwork) -> np.ndarray:
        return self.context[:, memory.SIZE * network.architecture.memory :]

    def shifted(self, steps: int, teams: bool = False) -> np.ndarray:
        """For each agent, or team, its index so many steps later; -1 if that is not here."""
        keys = self.episodes * 0x2545F4914F6CDD1D + self.times
        keys = (
            keys
            if teams
            else keys.repeat(self.agents.sizes) + (self.agents.ids.astype(np.int64) << 32)
        )
        return find(keys + steps, keys)

    def members(self, rows: np.ndarray) -> np.ndarray:
        """The indices of these rows' agents."""
        sizes = self.agents.sizes
        return spans((sizes.cumsum() - sizes)[rows], sizes[rows])

    def take(self, rows: np.ndarray) -> Steps:
        own, agents = self.members(rows), self.agents
        taken = Agents(
            agents.views[own], agents.positions[own], agents.ids[own], agents.sizes[rows]
        )
        columns = (each[own] for each in (self.heads, self.weights, self.actions, self.context))
        return Steps._make([taken, *columns, self.episodes[rows], self.times[rows]])


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges of these starts and sizes, one after another."""
    offsets = (starts - sizes.cumsum() + sizes).repeat(sizes)
    return offsets + np.arange(len(offsets))
