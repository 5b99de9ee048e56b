"""The TREE topology: groups that confer one after another."""

from typing import NamedTuple, Self

import numpy as np

from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.links import AllPairs, Links


class Wave(NamedTuple):
    """Groups with no agent in common, which can confer at once."""

    agents: np.ndarray
    links: AllPairs | Links


class Chain(NamedTuple):
    """Each cluster is a group, in the order of their heads, and all of a group hear each other."""

    clusters: Clusters
    waves: list[Wave]

    @classmethod
    def of(cls, clusters: Clusters, most: int | None = None) -> Self:
        """A group has to wait only for earlier ones that it shares an agent with.

        An agent's `most` links are split among its groups, and its share is the whole group's.
        """
        agents, groups, count = clusters.up
        order = np.lexsort((groups, agents))
        agents, groups = agents[order], groups[order]
        shared = agents[1:] == agents[:-1]
        earlier, later = groups[:-1][shared], groups[1:][shared]
        turns = np.zeros(count, np.int64)
        while (turns[later] <= turns[earlier]).any():
            np.maximum.at(turns, later, turns[earlier] + 1)

        if most:
            shares = np.full(count, most)
            np.minimum.at(shares, groups, most // np.bincount(agents)[agents])
        order = np.lexsort((groups, turns[groups]))
        waves = []
        for part in np.split(order, np.bincount(turns[groups]).cumsum()[:-1]):
            present, renumbered = np.unique(groups[part], return_inverse=True)
            links = AllPairs(renumbered, len(present))
            waves.append(Wave(agents[part], links.ring(shares[groups[part]]) if most else links))
        return cls(clusters, waves)

    @property
    def heads(self) -> np.ndarray:
        return self.clusters.heads

    @property
    def sizes(self) -> np.ndarray:
        return self.clusters.sizes

    def load(self) -> np.ndarray:
        load = np.zeros(self.clusters.down.num_receivers, np.int64)
        for agents, links in self.waves:
            load[agents] += links.fan_out(len(agents))
        return load

    def rounds(self, teams: int) -> np.ndarray:
        return np.bincount(self.clusters.rows, minlength=teams)
