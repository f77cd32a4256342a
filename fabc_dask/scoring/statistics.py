"""Intervals and tests over subjects, since one person's images are not independent."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
CONFIDENCE = 0.95


def _by_subject(values: ArrayLike, subjects: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's sum and count of the values that are defined."""
    defined = ~np.isnan(np.asarray(values, float))
    _, numbers = np.unique(np.asarray(subjects)[defined], return_inverse=True)
    return np.bincount(numbers, np.asarray(values, float)[defined]), np.bincount(numbers)


def bootstrap_interval(values: ArrayLike, subjects: ArrayLike) -> tuple[float, float]:
    """The 95% percentile interval of the mean over images, drawing whole subjects. One subject gives NaN."""
    sums, counts = _by_subject(values, subjects)
    if len(sums) < 2:
        return np.nan, np.nan
    drawn = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    means = sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1)
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def paired_p_value(differences: ArrayLike, subjects: ArrayLike) -> float:
    """Wilcoxon's two-sided signed-rank test of the subjects' mean differences."""
    from scipy.stats import wilcoxon

    sums, counts = _by_subject(differences, subjects)
    if len(sums) < 2:
        return np.nan
    return float(wilcoxon((sums / counts)[sums != 0]).pvalue) if np.count_nonzero(sums) > 1 else 1.0


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's correction of a family of p-values. NaN stays, and does not count."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
