"""Numbers in the agents' infos, as measures of an episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

KINDS = ("mean_", "sum_", "last_")


class InfoTally:
    """Of one team, in each world."""

    def __init__(self, keys: Sequence[str], worlds: int) -> None:
        self.keys = keys
        self._totals = {key: np.zeros((3, worlds)) for key in keys}  # Sum, count and last mean.

    def clear(self, world: int) -> None:
        for totals in self._totals.values():
            totals[:, world] = 0

    def add(self, key: str, worlds: Any, values: Any) -> None:
        """One step's values, with the world of each."""
        totals = self._totals[key]
        try:
            numbers = np.array(values, float).reshape(len(worlds))
        except TypeError, ValueError:
            raise ValueError(
                f"info_measures names {key!r}, so infos[agent][{key!r}] must be one number."
            ) from None
        rows, size = np.array(worlds, np.int64), totals.shape[1]
        sums, counts = np.bincount(rows, numbers, size), np.bincount(rows, minlength=size)
        totals[:2] += sums, counts
        np.divide(sums, counts, out=totals[2], where=counts > 0)

    def read(self, world: int) -> dict[str, float]:
        measures: dict[str, float] = {}
        for key, totals in self._totals.items():
            total, count, last = totals[:, world].tolist()
            values = (total / count, total, last) if count else (np.nan, 0.0, np.nan)
            measures |= {kind + key: value for kind, value in zip(KINDS, values, strict=True)}
        return measures
