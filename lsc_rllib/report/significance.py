"""Which of many methods differ by more than luck. benchmarks/verdicts.py measures the errors."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from lsc_rllib.report.statistics import iqm

_LEVEL = 0.05
# A few seeds can agree by luck, as when they all land on the same one of two peaks.
_LEAST_VARIANCE = 0.6  # As a share of the median sample's.


def wins(samples: Sequence[np.ndarray]) -> np.ndarray:
    """[N, N] bool: the row's sample is above the column's, at 5% over all pairs together.

    The tests are t-tests, since a rank test of five seeds has no p below 0.008, and so could
    find nothing among more than six pairs.
    """
    found = np.zeros((len(samples), len(samples)), bool)
    if len(samples) < 2:
        return found
    finite = _finite(samples)
    means, middles = (np.array([*map(average, finite)]) for average in (np.mean, iqm))
    variances = np.array([sample.var(ddof=1) for sample in finite])
    rounding = 1e-9 * abs(means) + 1e-100  # So that two constants have a t.
    spreads = np.sqrt(variances.clip(_LEAST_VARIANCE * np.median(variances))).clip(rounding)
    summaries = np.array([means, spreads, [*map(len, samples)]])

    first, second = np.triu_indices(len(samples), 1)
    pairs = *summaries[:, first], *summaries[:, second]
    # With unequal counts, Student's test errs on unequal spreads and Welch's on skew.
    p = [stats.ttest_ind_from_stats(*pairs, equal_var=each).pvalue for each in (True, False)]
    found[first, second] = found[second, first] = holm(np.maximum(*p))
    return found & np.greater.outer(means, means) & np.greater.outer(middles, middles)


def holm(p: np.ndarray) -> np.ndarray:
    """Which p-values Holm's step-down procedure rejects."""
    order, rejected = np.argsort(p), np.empty(len(p), bool)
    rejected[order] = np.logical_and.accumulate(p[order] * np.arange(len(p), 0, -1) <= _LEVEL)
    return rejected


def _finite(samples: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """If any value is infinite, the arctangents of all, which keep their order."""
    sizes = abs(np.concatenate(samples))
    if np.isfinite(sizes).all():
        return samples
    usual = sizes[np.isfinite(sizes) & (sizes > 0)]
    scale = np.median(usual) if len(usual) else 1
    return [np.arctan(sample / scale) for sample in samples]
