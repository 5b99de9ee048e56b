"""Members around heads: the hierarchy that follows from an election, or a star."""

from typing import NamedTuple, Self

import numpy as np

from lsc_rllib.structure.links import AllPairs, Links
from lsc_rllib.structure.neighbours import Neighbourhood


class Clusters(NamedTuple):
    """K heads among N agents. An agent belongs to every head in range, a head to itself."""

    heads: np.ndarray  # [K] agent indices.
    up: Links  # From agents to heads.
    across: AllPairs  # Between the heads of a team.
    down: Links  # From heads to agents.

    @classmethod
    def around(cls, is_head: np.ndarray, near: Neighbourhood) -> Self:
        heads = np.flatnonzero(is_head)
        return cls._of(heads, *near.pairs(np.arange(len(is_head)), heads), near.rows)

    @classmethod
    def star(cls, rows: np.ndarray) -> Self:
        """Each team's first living agent is its hub, however far away the others are."""
        _, hubs, their_hubs = np.unique(rows, return_index=True, return_inverse=True)
        return cls._of(hubs, np.arange(len(rows)), their_hubs, rows)

    @classmethod
    def _of(
        cls, heads: np.ndarray, agents: np.ndarray, their_heads: np.ndarray, rows: np.ndarray
    ) -> Self:
        return cls(
            heads,
            Links(agents, their_heads, len(heads)),
            AllPairs(rows[heads], int(rows.max(initial=-1)) + 1),
            Links(their_heads, agents, len(rows)),
        )

    @property
    def sizes(self) -> np.ndarray:
        """[K] agents in each cluster, with its head."""
        return self.down.fan_out(len(self.heads))

    def load(self) -> np.ndarray:
        """[N] messages that each agent sends to others in a step."""
        load = self.up.fan_out(self.down.num_receivers)
        load[self.heads] = self.sizes - 1 + self.across.fan_out(len(self.heads))
        return load

    def rounds(self, teams: int) -> np.ndarray:
        """[B] up and down, and across if there are other heads."""
        return 2 + (np.bincount(self.across.groups, minlength=teams) > 1)
