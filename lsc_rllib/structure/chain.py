"""The TREE topology: groups that confer one after another."""

from typing import NamedTuple, Self

import numpy as np

from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.links import AllPairs


class Wave(NamedTuple):
    """Groups with no agent in common, which can confer at once."""

    agents: np.ndarray
    links: AllPairs


class Chain(NamedTuple):
    """Each cluster is a group, in the order of their heads, and all of a group hear each other."""

    clusters: Clusters
    waves: list[Wave]

    @classmethod
    def of(cls, clusters: Clusters) -> Self:
        """A group has to wait only for earlier ones that it shares an agent with."""
        agents, groups, count = clusters.up
        order = np.lexsort((groups, agents))
        agents, groups = agents[order], groups[order]
        shared = agents[1:] == agents[:-1]
        earlier, later = groups[:-1][shared], groups[1:][shared]
        turns = np.zeros(count, np.int64)
        while (turns[later] <= turns[earlier]).any():
            np.maximum.at(turns, later, turns[earlier] + 1)

        order = np.lexsort((groups, turns[groups]))
        waves = []
        for part in np.split(order, np.bincount(turns[groups]).cumsum()[:-1]):
            present, renumbered = np.unique(groups[part], return_inverse=True)
            waves.append(Wave(agents[part], AllPairs(renumbered, len(present))))
        return cls(clusters, waves)

    @property
    def heads(self) -> np.ndarray:
        return self.clusters.heads

    @property
    def sizes(self) -> np.ndarray:
        return self.clusters.sizes

    def load(self) -> np.ndarray:
        agents, groups, _ = self.clusters.up
        return np.bincount(agents, self.sizes[groups] - 1).astype(np.int64)

    def rounds(self, teams: int) -> np.ndarray:
        return np.bincount(self.clusters.across.groups, minlength=teams)
