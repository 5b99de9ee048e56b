"""Who sends to whom in one step, whatever the topology."""

from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.structure.links import AllPairs, Links
from lsc_rllib.structure.neighbours import Neighbourhood

NOBODY = np.zeros(0, np.int64)


class Layout(NamedTuple):
    """What a topology makes a graph from."""

    agents: Agents
    near: Neighbourhood
    heads: np.ndarray  # [N] bool, as elected.
    most: int | None  # Links for each agent, in one hop.


class Round(NamedTuple):
    """Its links run from nodes among `senders` to nodes among `receivers`."""

    senders: np.ndarray  # [S] agent indices.
    receivers: np.ndarray  # [R]
    links: Links | AllPairs
    loops: np.ndarray = NOBODY  # The agents with a link to themselves, which needs no message.

    def pairs(self) -> np.ndarray:
        """[E, 2] the sender and receiver of each message."""
        senders, receivers, _ = self.links.listed()
        pairs = np.column_stack([self.senders[senders], self.receivers[receivers]])
        return pairs[pairs[:, 0] != pairs[:, 1]]


class Graph(NamedTuple):
    """The rounds of messages among the N agents of B teams."""

    rounds: list[Round]
    depth: np.ndarray  # [B] exchanges that must follow one another.
    heads: np.ndarray = NOBODY  # [K] the agents that lead a cluster, elected or not.
    sizes: np.ndarray = NOBODY  # [K] agents in each cluster, with its head.

    def repeated(self, hops: int) -> Graph:
        return self._replace(rounds=self.rounds * hops, depth=self.depth * hops)

    def load(self, agents: int) -> np.ndarray:
        """[N] messages that each agent sends."""
        load = np.zeros(agents, np.int64)
        for round in self.rounds:
            load[round.senders] += round.links.fan_out(len(round.senders))
            load[round.loops] -= 1
        return load
