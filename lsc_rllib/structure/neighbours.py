"""Finds the agents in range of each other, for a whole batch of teams at once."""

import numpy as np
from scipy.spatial import cKDTree


class Neighbourhood:
    """Neighbours are agents of the same batch row at a Euclidean distance below `radius`."""

    def __init__(self, positions: np.ndarray, rows: np.ndarray, radius: float) -> None:
        self.rows = rows
        self._radius = radius
        # One more coordinate puts different rows out of each other's range.
        self._points = np.column_stack([rows * (2.0 * radius), positions])

    def __len__(self) -> int:
        return len(self.rows)

    def all_pairs(self) -> np.ndarray:
        """[2, E] each pair of neighbours, once."""
        tree = cKDTree(self._points, balanced_tree=False, compact_nodes=False)
        return tree.query_pairs(self._radius * (1 - 1e-12), output_type="ndarray").T

    def pairs(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(i, j) such that agents `first[i]` and `second[j]` are neighbours, or the same."""
        if not (len(first) and len(second)):
            return first[:0], second[:0]
        trees = [
            cKDTree(self._points[agents], balanced_tree=False, compact_nodes=False)
            for agents in (first, second)
        ]
        found = trees[0].sparse_distance_matrix(trees[1], self._radius, output_type="ndarray")
        inside = found["v"] < self._radius
        return found["i"][inside], found["j"][inside]
