"""Flat topologies, in which every agent has the same part."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lsc_rllib.envs.world import Agents
from lsc_rllib.structure.links import AllPairs, Links
from lsc_rllib.structure.neighbours import Neighbourhood

# From one team's [n, dimensions] positions and [n] ids to its links' (senders, receivers).
TopologyFn = Callable[[np.ndarray, np.ndarray], tuple[ArrayLike, ArrayLike]]


class Graph(NamedTuple):
    """Links among N agents, used `hops` times in a step, which share an agent's `most`."""

    links: Links | AllPairs
    num_agents: int
    hops: int

    @classmethod
    def complete(cls, agents: Agents, hops: int, most: int | None = None) -> Self:
        links = AllPairs(agents.rows, len(agents.sizes))
        return cls(links.ring(most // hops) if most else links, len(agents.ids), hops)

    @classmethod
    def of_neighbours(cls, near: Neighbourhood, hops: int, most: int | None = None) -> Self:
        """Under a limit, the nearest pairs link first."""
        n, everyone = len(near), np.arange(len(near))
        receivers, senders = near.pairs(everyone, everyone)
        links = Links(senders, receivers, n)
        if not most:
            return cls(links.only(senders != receivers), n, hops)
        pairs, room = links.only(senders < receivers), np.full(n, most // hops)
        order = near.distances(pairs.senders, pairs.receivers).argsort(kind="stable")
        first, second, _ = pairs.only(order).within(room, room)
        return cls(Links(np.append(first, second), np.append(second, first), n), n, hops)

    @classmethod
    def custom(cls, agents: Agents, topology: TopologyFn, hops: int, most: int | None) -> Self:
        """It sees one team at a time, so no link can cross teams."""
        parts, start = [np.zeros((2, 0), np.int64)], 0
        for size in filter(None, agents.sizes.tolist()):
            own = slice(start, start + size)
            parts.append(start + _checked(topology(agents.positions[own], agents.ids[own]), size))
            start += size
        senders, receivers = np.concatenate(parts, axis=1)
        links = Links(senders, receivers, start)
        return cls(links.within(*np.full((2, start), most // hops)) if most else links, start, hops)

    def load(self) -> np.ndarray:
        return self.hops * self.links.fan_out(self.num_agents)

    def rounds(self, teams: int) -> np.ndarray:
        return np.full(teams, self.hops)


def _checked(answer: tuple[ArrayLike, ArrayLike], size: int) -> np.ndarray:
    """[2, E], less any link from an agent to itself."""
    try:
        links = np.asarray(answer).reshape(2, -1) if len(answer) == 2 else None
    except TypeError, ValueError:
        links = None
    if links is None or not (links.dtype.kind in "iu" or links.size == 0):
        raise ValueError("A topology must return (senders, receivers): integers, as many of each.")
    if links.size and not 0 <= links.min() <= links.max() < size:
        raise ValueError(f"A topology's links must be indices from 0 to {size - 1}, not ids.")
    return links[:, links[0] != links[1]].astype(np.int64)
