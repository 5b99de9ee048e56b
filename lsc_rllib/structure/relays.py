"""Trees of heads, along which sums travel where not all heads can talk to each other.

The first head that has no tree becomes a root. Each head in a tree then adopts those that it can
reach and that have none, while it has links left. Radios can do that by flooding.
"""

import numpy as np

from lsc_rllib.compiled import compiled
from lsc_rllib.structure.graph import Layout, Round
from lsc_rllib.structure.links import Links, places_in


def relay(layout: Layout, heads: np.ndarray, most: int | None) -> tuple[list[Round], np.ndarray]:
    """Rounds towards the roots and then as many back, and [B] how many each team needs."""
    rows, children = layout.near.rows[heads], len(heads) if most is None else most - 1
    if layout.reach is None:  # Any two with radios can link, so they go by their order.
        able = np.flatnonzero(
            np.ones(len(heads)) if layout.radios is None else layout.radios[heads]
        )
        places = places_in(rows[able])
        adopted = np.flatnonzero(places)
        starts, ends = (
            able[(adopted - places[adopted]) + (places[adopted] - 1) // children],
            able[adopted],
        )
    else:
        starts, ends, _ = layout.links_among(heads)
        order = np.lexsort((ends, layout.near.distances(heads[starts], heads[ends]), starts))
        starts, ends = starts[order], ends[order]
    parents, depths = _grow(starts.searchsorted(np.arange(len(heads) + 1)), ends, children)

    inward, outward = [], []
    for level in np.split(depths.argsort(kind="stable"), np.bincount(depths).cumsum()[:-1])[1:]:
        above, their = np.unique(parents[level], return_inverse=True)
        links = Links(np.arange(len(level)), their, len(above))
        inward.append(Round(heads[level], heads[above], links))
        outward.append(Round(heads[above], heads[level], links.back(len(level))))
    deepest = np.zeros(len(layout.agents.sizes), np.int64)
    np.maximum.at(deepest, rows, depths)
    return inward[::-1] + outward, 2 * deepest


@compiled
def _grow(bounds: np.ndarray, reached: np.ndarray, children: int) -> tuple[np.ndarray, np.ndarray]:
    """Each head's parent and depth. Head h can adopt `reached[bounds[h] : bounds[h + 1]]`."""
    count = len(bounds) - 1
    parents, depths, queue = np.full(count, -1), np.full(count, -1), np.empty(count, np.int64)
    done = end = 0
    for root in range(count):
        if depths[root] < 0:
            depths[root], queue[end] = 0, root
            end += 1
        while done < end:
            head, room = queue[done], children
            done += 1
            for other in reached[bounds[head] : bounds[head + 1]]:
                if room and depths[other] < 0:
                    parents[other], depths[other], queue[end] = head, depths[head] + 1, other
                    end, room = end + 1, room - 1
    return parents, depths
