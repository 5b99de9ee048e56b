"""Which of many methods differ by more than luck. benchmarks/verdicts.py measures the errors."""

from collections.abc import Sequence

import numpy as np
import scipy

from lsc_rllib.report.statistics import iqm

_LEVEL = 0.05
# A few seeds can agree by luck, as when they all land on the same one of two peaks. So each
# variance is drawn towards the median one, as if so many further seeds had shown that.
_BORROWED = 4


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
    counts = np.array([*map(len, samples)])
    variances, freedom = _moderated(np.array([each.var(ddof=1) for each in finite]), counts - 1)
    variances = variances.clip((1e-9 * abs(means) + 1e-50) ** 2)  # So that two constants have a t.

    pairs = np.array(np.triu_indices(len(samples), 1))
    gaps, v, n, f = np.ptp(means[pairs], axis=0), variances[pairs], counts[pairs], freedom[pairs]
    student = np.average(v, 0, f) * (1 / n).sum(0), f.sum(0)
    welch = (v / n).sum(0), (v / n).sum(0) ** 2 / ((v / n) ** 2 / f).sum(0)
    # With unequal counts, Student's test errs on unequal spreads and Welch's on skew.
    p = [
        2 * scipy.stats.t.sf(gaps / np.sqrt(noise), degrees) for noise, degrees in (student, welch)
    ]
    found[*pairs] = found[*pairs[::-1]] = holm(np.maximum(*p))
    return found & np.greater.outer(means, means) & np.greater.outer(middles, middles)


def holm(p: np.ndarray) -> np.ndarray:
    """Which p-values Holm's step-down procedure rejects."""
    order, rejected = np.argsort(p), np.empty(len(p), bool)
    rejected[order] = np.logical_and.accumulate(p[order] * np.arange(len(p), 0, -1) <= _LEVEL)
    return rejected


def _moderated(variances: np.ndarray, freedom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smyth's (2004) moderated variances and their degrees of freedom. A lone pair borrows none."""
    usual = np.median(variances * freedom / scipy.stats.chi2.median(freedom))
    borrowed = min(_BORROWED, len(variances) - 2)
    return (borrowed * usual + freedom * variances) / (borrowed + freedom), borrowed + freedom


def _finite(samples: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """If any value is infinite, the arctangents of all, which keep their order."""
    sizes = abs(np.concatenate(samples))
    if np.isfinite(sizes).all():
        return samples
    usual = sizes[np.isfinite(sizes) & (sizes > 0)]
    scale = np.median(usual) if len(usual) else 1
    return [np.arctan(sample / scale) for sample in samples]
