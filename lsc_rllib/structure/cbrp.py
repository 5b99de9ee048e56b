"""The election of cluster heads: CBRP, the paper's Algorithm 2."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsc_rllib.compiled import compiled
from lsc_rllib.structure.neighbours import Neighbourhood

Drops = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From links' two ends to [E] "is lost".


class Election(NamedTuple):
    """Its outcome for each of N agents."""

    heads: np.ndarray  # bool
    previous_heads: np.ndarray  # bool
    heard_a_head: np.ndarray  # bool: one of the previous heads was in range.
    load: np.ndarray  # Messages sent.


def elect(
    near: Neighbourhood, weights: np.ndarray, previous_heads: np.ndarray, drops: Drops | None = None
) -> Election:
    """Priority is higher weight, then lower index. Each agent goes by the messages that it gets."""
    n = len(weights)
    ranking = n - 1 - weights[::-1].argsort(kind="stable")[::-1]
    ranks = np.empty(n, np.int64)
    ranks[ranking] = np.arange(n)

    # 1. Each head announces itself, and steps down, saying so, if it hears a better one.
    sitting = previous_heads.nonzero()[0]
    hearers, speakers = near.pairs(np.arange(n), sitting)
    speakers = sitting[speakers]
    heads, told = previous_heads.copy(), np.bincount(speakers, minlength=n) - previous_heads
    if drops:
        arrived = ~drops(speakers, hearers)
        hearers, speakers = hearers[arrived], speakers[arrived]
    heads[hearers[ranks[speakers] < ranks[hearers]]] = False
    load = told * (2 - heads)
    believed = heads[speakers] | drops(speakers, hearers) if drops else heads[speakers]

    # 2. Whoever has no head in range is undecided, and tells the others that are its weight.
    covered = np.bincount(hearers, believed, n)
    if len(undecided := ranking[covered[ranking] == 0]):
        i, j = near.pairs(undecided, undecided)
        load[undecided] += 2 * (np.bincount(i) - 1)  # Its weight, and then what it has become.
        if drops:
            arrived = ~(drops(i, j) | drops(i, j))  # It takes both to win a member.
            i, j = i[arrived], j[arrived]
        heads[undecided] = _greedily(i, j, len(undecided))
    return Election(heads, previous_heads, np.bincount(hearers, minlength=n) > 0, load)


@compiled
def _greedily(agents: np.ndarray, neighbours: np.ndarray, count: int) -> np.ndarray:
    """3. By priority, each one that is still undecided becomes a head, its neighbours members."""
    member = np.zeros(count, np.bool_)
    for link in range(len(agents)):
        if not member[agents[link]] and neighbours[link] > agents[link]:
            member[neighbours[link]] = True
    return ~member


def check_positions(positions: ArrayLike) -> np.ndarray:
    positions = np.asarray(positions, np.float64)
    if positions.shape == (0,):
        return positions.reshape(0, 2)
    if positions.ndim != 2:
        raise ValueError(f"positions must have shape [n, dimensions], not {positions.shape}.")
    if not np.isfinite(positions).all():
        raise ValueError("positions must be finite.")
    return positions


def elect_heads(
    positions: ArrayLike,
    weights: ArrayLike,
    radius: float,
    previous_heads: ArrayLike | None = None,
) -> np.ndarray:
    """Elect the cluster heads of one team's living agents.

    Args:
        positions: [n, dimensions].
        weights: [n]. The higher weight wins, then the lower index.
        radius: Agents closer than this are neighbours.
        previous_heads: [n] bool, the last step's result. Heads stay until they meet a better one.

    Returns:
        [n] bool. No two heads are neighbours, and every agent is a head or next to one.
    """
    positions = check_positions(positions)
    n = len(positions)
    weights = np.asarray(weights, np.float64)
    previous = np.zeros(n, bool) if previous_heads is None else np.asarray(previous_heads)
    if weights.shape != (n,) or np.isnan(weights).any():
        raise ValueError(f"weights must be {n} numbers, one for each position.")
    if previous.shape != (n,) or not np.isin(previous, (0, 1)).all():
        raise ValueError(f"previous_heads must be {n} booleans, one for each position.")
    if not 0 < radius < inf:
        raise ValueError(f"radius must be positive and finite, not {radius}.")
    near = Neighbourhood(positions, np.zeros(n, np.int64), radius)
    return elect(near, weights, previous.astype(bool)).heads
