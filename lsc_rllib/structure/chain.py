"""The TREE topology: groups that confer one after another."""

import numpy as np

from lsc_rllib.structure.clusters import hierarchy
from lsc_rllib.structure.graph import Graph, Layout, Round
from lsc_rllib.structure.links import AllPairs


def chain(layout: Layout) -> Graph:
    """Each cluster is a group, in the order of their heads, and all of a group hear each other.

    A group waits only for earlier ones that it shares an agent with, so a round may hold several.
    An agent's `most` links are split among its groups, and its share is the whole group's.
    """
    free = Layout(layout.agents, layout.near, layout.heads, None)
    (up, *_), depth, heads, sizes = hierarchy(free)
    agents, groups, count = up.links.listed()
    order = np.lexsort((groups, agents))
    agents, groups = agents[order], groups[order]
    shared = agents[1:] == agents[:-1]
    earlier, later = groups[:-1][shared], groups[1:][shared]
    turns = np.zeros(count, np.int64)
    while (turns[later] <= turns[earlier]).any():
        np.maximum.at(turns, later, turns[earlier] + 1)

    if (most := layout.most) is not None:
        shares = np.full(count, most)
        np.minimum.at(shares, groups, most // np.bincount(agents)[agents])
    order = np.lexsort((groups, turns[groups]))
    rounds = []
    for part in np.split(order, np.bincount(turns[groups]).cumsum()[:-1]):
        present, renumbered = np.unique(groups[part], return_inverse=True)
        pairs, members = AllPairs(renumbered, len(present)), agents[part]
        links = pairs if most is None else pairs.ring(shares[groups[part]])
        if layout.radios is not None:
            links = links.listed()
            links = links.only(layout.allows(members[links.senders], members[links.receivers]))
        rounds.append(Round(members, members, links))
    return Graph(rounds, np.bincount(layout.near.rows[heads], minlength=len(depth)), heads, sizes)
