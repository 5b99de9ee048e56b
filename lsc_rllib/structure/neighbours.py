"""Finds the agents in range of each other, for a whole batch of teams at once."""

from itertools import product

import numpy as np

from lsc_rllib.compiled import compiled

# A cell's key mixes its batch row and its first three coordinates, and may wrap round.
_MIX = np.array([0x5851F42D4C957F2D, 0x2545F4914F6CDD1D, 0x14057B7EF767814F, 0x369DEA0F31A53F85])
_AROUND = [np.array([*product((-1, 0, 1), repeat=n)], np.int64) @ _MIX[1 : n + 1] for n in range(4)]


class Neighbourhood:
    """Neighbours are agents of the same batch row at a Euclidean distance below `radius`.

    They lie in the same cell of a grid or in cells that touch, so only those are searched.
    """

    def __init__(self, positions: np.ndarray, rows: np.ndarray, radius: float) -> None:
        self.rows = rows
        self._points, self.radius = np.array(positions, np.float64, order="C"), float(radius)

    def __len__(self) -> int:
        return len(self.rows)

    def within(self, radius: float) -> Neighbourhood:
        return Neighbourhood(self._points, self.rows, radius)

    def pairs(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(i, j), by rising i, such that `first[i]` and `second[j]` are neighbours or the same."""
        around = _AROUND[min(self._points.shape[1], 3)]
        return _pairs(self._points, self.rows, self.radius, first, second, around)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        gaps = self._points.take(first, 0) - self._points.take(second, 0)
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))

    def cells(self, agents: np.ndarray) -> np.ndarray:
        """A number for each, shared only by agents that are all neighbours."""
        side = 0.999 * self.radius / max(self._points.shape[1], 1) ** 0.5
        cells = np.column_stack([self.rows[agents], self._points[agents] // side])
        return np.unique(cells, axis=0, return_inverse=True)[1].ravel()


@compiled
def _key(points: np.ndarray, rows: np.ndarray, radius: float, agent: int) -> int:
    key = rows[agent] * _MIX[0]
    for axis in range(min(points.shape[1], 3)):
        # A little wider and bounded, or rounding could put neighbours two cells apart.
        cell = min(max(points[agent, axis] / (1.001 * radius), -1e12), 1e12)
        key += int(np.floor(cell)) * _MIX[axis + 1]
    return key


@compiled
def _pairs(
    points: np.ndarray,
    rows: np.ndarray,
    radius: float,
    first: np.ndarray,
    second: np.ndarray,
    around: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    # A hash table of `second` by cell: each bucket is a chain, which ends with -1.
    bits = int(np.log2(len(second) + 1)) + 3
    buckets, chain = np.empty(1 << bits, np.int64), np.empty(len(second), np.int64)
    keys, shift, mask = np.empty(len(second), np.int64), 64 - bits, (1 << bits) - 1
    buckets[:] = -1
    for j in range(len(second)):
        keys[j] = _key(points, rows, radius, second[j])
        bucket = (keys[j] >> shift) & mask
        chain[j], buckets[bucket] = buckets[bucket], j

    room = 32 * len(first)
    while True:  # Twice at most: the first time counts what does not fit.
        found, count = np.empty((2, room), np.int64), 0
        for i in range(len(first)):
            own = _key(points, rows, radius, first[i])
            for step in around:
                j = buckets[((own + step) >> shift) & mask]
                while j >= 0:
                    if keys[j] == own + step and rows[first[i]] == rows[second[j]]:
                        square = 0.0
                        for axis in range(points.shape[1]):
                            square += (points[first[i], axis] - points[second[j], axis]) ** 2
                        if count < room:
                            found[0, count], found[1, count] = i, j
                        count += np.sqrt(square) < radius
                    j = chain[j]
        if count <= room:
            return found[0, :count], found[1, :count]
        room = count
