"""The hierarchy that follows from an election."""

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
        agents, their_heads = near.pairs(np.arange(len(is_head)), heads)
        return cls(
            heads,
            Links(agents, their_heads, len(heads)),
            AllPairs(near.rows[heads], int(near.rows.max(initial=-1)) + 1),
            Links(their_heads, agents, len(is_head)),
        )

    def load(self) -> np.ndarray:
        """[N] messages that each agent sends to others in a step."""
        load = np.bincount(self.up.senders, minlength=self.down.num_receivers)
        members = np.bincount(self.down.senders, minlength=len(self.heads)) - 1
        other_heads = np.bincount(self.across.groups)[self.across.groups] - 1
        load[self.heads] = members + other_heads
        return load
