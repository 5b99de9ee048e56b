"""What a few seeds can tell. One value is one training run, never one episode."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

LEAST_SEEDS = 5  # With fewer, even their whole range misses the truth one time in eight.
_RESAMPLES = 4000


class Estimate(NamedTuple):
    """An interquartile mean and its 95% interval, which is NaN with too few seeds."""

    value: float
    low: float
    high: float


def iqm(values: ArrayLike) -> np.ndarray:
    """Along the last axis, the mean of the middle half. A value on its edge counts in part."""
    ordered = np.sort(values)
    edges = np.linspace(0, 1, ordered.shape[-1] + 1).clip(0.25, 0.75)
    weights = 2 * np.diff(edges)
    middle = weights > 1e-12  # 0 × infinity would be NaN.
    mean = ordered[..., middle] @ weights[middle]
    return np.where(np.isnan(ordered[..., -1]), np.nan, mean)  # NaN sorts last.


def estimate(values: ArrayLike) -> Estimate:
    """The percentile bootstrap is too narrow for few seeds, so it is widened as Student's is."""
    ordered = np.sort(np.asarray(values, float))
    n, value = len(ordered), float(iqm(ordered))
    if n < LEAST_SEEDS or np.isnan(value):
        return Estimate(value, np.nan, np.nan)
    tail = scipy.stats.norm.cdf(np.sqrt(n / (n - 1)) * scipy.stats.t.ppf(0.025, n - 1))
    resampled = iqm(ordered[np.random.default_rng(0).integers(n, size=(_RESAMPLES, n))])
    ends = np.quantile(resampled, [tail, 1 - tail], method="nearest")  # Infinity has no between.
    return Estimate(value, *ends.tolist())


def chance_to_beat(first: ArrayLike, second: ArrayLike) -> float:
    """The share of all pairs of runs in which the first is higher; a tie counts half."""
    above, below = np.greater.outer(first, second), np.less.outer(first, second)
    return float((1 + above.mean() - below.mean()) / 2)
