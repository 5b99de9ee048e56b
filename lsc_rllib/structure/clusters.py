"""Members around heads: the hierarchy that follows from an election, or a star."""

import numpy as np

from lsc_rllib.compiled import compiled
from lsc_rllib.structure.graph import Graph, Layout, Round
from lsc_rllib.structure.links import Links, places_in
from lsc_rllib.structure.neighbours import Neighbourhood
from lsc_rllib.structure.relays import relay


def hierarchy(layout: Layout, one_head: bool = False) -> Graph:
    """Up, across and down. An agent belongs to every head in range, or to the nearest `one_head`.

    Under a limit, a head gives half of its links to other heads and half to members.
    """
    near, most, heads = layout.near, layout.most, np.flatnonzero(layout.heads)
    agents, clusters = near.pairs(np.arange(len(near)), heads)
    if one_head:  # Under loss, heads may be in range of each other.
        own = ~layout.heads[agents] | (agents == heads[clusters])
        agents, clusters = agents[own], clusters[own]
    if most is not None:
        asking = Links(agents, heads[clusters], len(near)).only(~layout.heads[agents])
        agents, leaders = _admitted(
            asking, near, 1 if one_head else most, most - _for_heads(layout)
        )
        agents, leaders = np.append(heads, agents), np.append(heads, leaders)
        heads, clusters = np.unique(leaders, return_inverse=True)
    elif one_head:
        kept = _nearest(agents, clusters, near.distances(agents, heads[clusters]), len(near))
        agents, clusters = agents[kept], clusters[kept]
    (up, down), depth, _, sizes = _around(heads, agents, clusters, layout)
    if layout.relays and (layout.reach if most is None else most >= 4):
        across, hops = relay(layout, heads, most and _for_heads(layout))
    else:
        across = [
            Round(heads, heads, layout.everyone_to_everyone(heads, most and _for_heads(layout)))
        ]
        hops = np.bincount(near.rows[heads], minlength=len(depth)) > 1
    return Graph([up, *across, down], depth + hops, heads, sizes)


def _for_heads(layout: Layout) -> int:
    """Of a head's links. A tree with fewer than three would be a chain."""
    half = (layout.most or 0) // 4 * 2
    return max(half, 3) if half and layout.relays else half


def star(layout: Layout) -> Graph:
    """Each team's first living agent is the hub of the `most` next that can reach it."""
    rows, most = layout.near.rows, layout.most
    _, hubs, their_hubs = np.unique(rows, return_index=True, return_inverse=True)
    agents = np.flatnonzero(layout.allows(np.arange(len(rows)), hubs[their_hubs]))
    agents = agents if most is None else agents[places_in(rows[agents]) <= most]
    return _around(hubs, agents, their_hubs[agents], layout)


@compiled
def _nearest(
    agents: np.ndarray, clusters: np.ndarray, distances: np.ndarray, count: int
) -> np.ndarray:
    """One membership for each of `count` agents that has any. A tie goes to the earlier head."""
    best = np.full(count, -1)
    for link in range(len(agents)):
        held = best[agents[link]]
        if held < 0 or (distances[link], clusters[link]) < (distances[held], clusters[held]):
            best[agents[link]] = link
    return best[best >= 0]


def _around(heads: np.ndarray, agents: np.ndarray, clusters: np.ndarray, layout: Layout) -> Graph:
    """Up and down, given each membership's agent and cluster."""
    everyone, up = np.arange(len(layout.near)), Links(agents, clusters, len(heads))
    down = up.back(len(everyone))
    rounds = [Round(everyone, heads, up, heads), Round(heads, everyone, down, heads)]
    return Graph(rounds, np.full(len(layout.agents.sizes), 2), heads, down.fan_out(len(heads)))


def _admitted(
    asking: Links, near: Neighbourhood, most: int, seats: int
) -> tuple[np.ndarray, np.ndarray]:
    """(agents, their leaders), when each head has only so many `seats`.

    Heads take everyone's first choice before a second, and the nearest first. Those that find no
    seat form new clusters with others in their cell, each led by its first agent.
    """
    distances = near.distances(asking.senders, asking.receivers)
    order = np.lexsort((asking.receivers, distances, asking.senders))
    order = order[np.lexsort((distances[order], places_in(asking.senders[order])))]
    agents, heads, _ = asking.only(order).within(
        np.full(len(near), most), np.full(len(near), seats)
    )

    left = np.setdiff1d(asking.senders, agents)
    cells = near.cells(left)
    left, places = left[cells.argsort(kind="stable")], places_in(np.sort(cells))
    leaders = left[np.arange(len(left)) - places % (seats + 1)]
    return np.append(agents, left), np.append(heads, leaders)
