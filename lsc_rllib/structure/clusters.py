"""Members around heads: the hierarchy that follows from an election, or a star."""

from typing import NamedTuple, Self

import numpy as np

from lsc_rllib.structure.links import AllPairs, Links, places_in
from lsc_rllib.structure.neighbours import Neighbourhood


class Clusters(NamedTuple):
    """K heads among N agents. An agent belongs to every head in range, a head to itself."""

    heads: np.ndarray  # [K] agent indices.
    rows: np.ndarray  # [K] each one's team.
    up: Links  # From agents to heads.
    across: AllPairs | Links  # Between the heads of a team.
    down: Links  # From heads to agents.

    @classmethod
    def around(cls, is_head: np.ndarray, near: Neighbourhood, most: int | None = None) -> Self:
        """With a limit of `most` links, a head gives half to other heads and half to members."""
        heads = np.flatnonzero(is_head)
        agents, their_heads = near.pairs(np.arange(len(is_head)), heads)
        if most is None:
            return cls._of(heads, agents, their_heads, near.rows)
        across = most // 4 * 2
        asking = Links(agents, heads[their_heads], len(near)).only(~is_head[agents])
        agents, leaders = _admitted(asking, near, most, most - across)
        agents, leaders = np.append(heads, agents), np.append(heads, leaders)
        heads, their_heads = np.unique(leaders, return_inverse=True)
        return cls._of(heads, agents, their_heads, near.rows, across)

    @classmethod
    def star(cls, rows: np.ndarray, most: int | None = None) -> Self:
        """Each team's first living agent is the hub of the `most` next, however far they are."""
        _, hubs, their_hubs = np.unique(rows, return_index=True, return_inverse=True)
        agents = np.flatnonzero(places_in(rows) <= most) if most else np.arange(len(rows))
        return cls._of(hubs, agents, their_hubs[agents], rows)

    @classmethod
    def _of(
        cls,
        heads: np.ndarray,
        agents: np.ndarray,
        their_heads: np.ndarray,
        rows: np.ndarray,
        most_across: int | None = None,
    ) -> Self:
        up = Links(agents, their_heads, len(heads))
        across = AllPairs(rows[heads], int(rows.max(initial=-1)) + 1)
        limited = across if most_across is None else across.ring(most_across)
        return cls(heads, across.groups, up, limited, up.back(len(rows)))

    @property
    def sizes(self) -> np.ndarray:
        """[K] agents in each cluster, with its head."""
        return self.down.fan_out(len(self.heads))

    def load(self) -> np.ndarray:
        """[N] messages that each agent sends to others in a step."""
        load = self.up.fan_out(self.down.num_receivers)
        load[self.heads] += self.sizes - 2 + self.across.fan_out(len(self.heads))
        return load

    def rounds(self, teams: int) -> np.ndarray:
        """[B] up and down, and across if there are other heads."""
        return 2 + (np.bincount(self.rows, minlength=teams) > 1)


def _admitted(
    asking: Links, near: Neighbourhood, most: int, seats: int
) -> tuple[np.ndarray, np.ndarray]:
    """(agents, their leaders), when each head has only so many `seats`.

    Heads take everyone's first choice before a second, and the nearest first. Those that find no
    seat form new clusters with others in their cell, each led by its first agent.
    """
    distances = near.distances(asking.senders, asking.receivers)
    order = np.lexsort((distances, asking.senders))
    order = order[np.lexsort((distances[order], places_in(asking.senders[order])))]
    agents, heads, _ = asking.only(order).within(
        np.full(len(near), most), np.full(len(near), seats)
    )

    left = np.setdiff1d(asking.senders, agents)
    cells = near.cells(left)
    left, places = left[cells.argsort(kind="stable")], places_in(np.sort(cells))
    leaders = left[np.arange(len(left)) - places % (seats + 1)]
    return np.append(agents, left), np.append(heads, leaders)
