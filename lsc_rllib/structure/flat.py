"""Flat topologies, in which every agent has the same part."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lsc_rllib.structure.graph import Graph, Layout, Round
from lsc_rllib.structure.links import AllPairs, Links

# From one team's [n, dimensions] positions and [n] ids to its links' (senders, receivers).
TopologyFn = Callable[[np.ndarray, np.ndarray], tuple[ArrayLike, ArrayLike]]


def silence(layout: Layout) -> Graph:
    return Graph([], np.zeros_like(layout.agents.sizes))


def complete(layout: Layout) -> Graph:
    return _one_round(layout.everyone_to_everyone(np.arange(len(layout.near)), layout.most), layout)


def neighbours(layout: Layout) -> Graph:
    everyone = np.arange(len(layout.near))
    receivers, senders = layout.near.pairs(everyone, everyone)
    links = Links(senders, receivers, len(everyone)).only(senders != receivers)
    return _one_round(layout.nearest_first(everyone, links, layout.most), layout)


def custom(topology: TopologyFn, layout: Layout) -> Graph:
    """It sees one team at a time, so no link can cross teams."""
    agents, parts, start = layout.agents, [np.zeros((2, 0), np.int64)], 0
    for size in filter(None, agents.sizes.tolist()):
        own = slice(start, start + size)
        parts.append(start + _checked(topology(agents.positions[own], agents.ids[own]), size))
        start += size
    senders, receivers = np.concatenate(parts, axis=1)
    links = Links(senders, receivers, start).only(layout.allows(senders, receivers))
    if layout.most is not None:
        links = links.within(*np.full((2, start), layout.most))
    return _one_round(links, layout)


def _one_round(links: Links | AllPairs, layout: Layout) -> Graph:
    everyone = np.arange(len(layout.near))
    return Graph([Round(everyone, everyone, links)], np.ones_like(layout.agents.sizes))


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
