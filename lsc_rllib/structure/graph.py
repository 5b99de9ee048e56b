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
    reach: float | None = None  # No link is this long.
    radios: np.ndarray | None = None  # [N] bool. A link beyond `near` needs one at both ends.
    relays: bool = False  # Whether heads can pass on each other's messages, as they can a sum.

    @property
    def limits_distance(self) -> bool:
        return self.reach is not None or self.radios is not None

    def allows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """[E] bool: whether these agents can reach each other."""
        if not self.limits_distance:
            return np.ones(len(first), bool)
        distances = self.near.distances(first, second)
        far = True if self.radios is None else self.radios[first] & self.radios[second]
        return (distances < (self.reach or np.inf)) & (far | (distances < self.near.radius))

    def links_among(self, agents: np.ndarray) -> Links:
        """All that `allows`, both ways, as indices among these agents."""
        if self.reach is not None:
            receivers, senders = self.near.within(self.reach).pairs(agents, agents)
            links = Links(senders, receivers, len(agents))
            return links.only(
                (senders != receivers) & self.allows(agents[senders], agents[receivers])
            )
        assert self.radios is not None
        far = np.flatnonzero(radios := self.radios[agents])
        first, second, _ = AllPairs(self.near.rows[agents[far]], len(self.agents.sizes)).listed()
        i, j = self.near.pairs(agents, agents)
        close = (i != j) & ~(radios[i] & radios[j])
        return Links(np.append(far[first], j[close]), np.append(far[second], i[close]), len(agents))

    def nearest_first(self, agents: np.ndarray, links: Links, most: int | None) -> Links:
        """Of links that run both ways among these agents, at `most` for each."""
        if most is None:
            return links
        pairs, room = links.only(links.senders < links.receivers), np.full(len(agents), most)
        distances = self.near.distances(agents[pairs.senders], agents[pairs.receivers])
        first, second, _ = pairs.only(distances.argsort(kind="stable")).within(room, room)
        return Links(np.append(first, second), np.append(second, first), len(agents))

    def everyone_to_everyone(self, agents: np.ndarray, most: int | None) -> Links | AllPairs:
        """As far as the limits let these agents."""
        if self.limits_distance:
            return self.nearest_first(agents, self.links_among(agents), most)
        pairs = AllPairs(self.near.rows[agents], len(self.agents.sizes))
        return pairs if most is None else pairs.ring(most)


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
