"""A likelihood ratio from smoothed histograms.

One histogram of all features would be nearly empty, so the density is a chain of small ones: each group of
features is conditioned on those that it shares with the groups before it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fabc_dask.methods.protocol import Floats, Mask

BINS = 16
SMOOTHING_BINS = 0.6
# Samples of each class added to every cell, in the classes' proportion, so that an empty cell is neutral.
PRIOR_SAMPLES = 1.0
DECIMALS = 2


def _bins(columns: Floats, edges: Floats) -> NDArray[np.uint8]:
    bins = np.zeros(columns.shape, np.uint8)
    for edge in edges.T:
        bins += columns > edge[:, None]
    return bins


def _cells(bins: NDArray[np.uint8], group: Sequence[int]) -> NDArray[np.int32]:
    cells = np.zeros(bins.shape[1], np.int32)
    for feature in group:
        cells *= BINS
        cells += bins[feature]
    return cells


def fit_histograms(values: Floats, labels: Mask, groups: Sequence[Sequence[int]]) -> dict[str, Any]:
    """Bin edges, and for each of `groups` a flat table of log ratios. The tables add up to the log-odds."""
    from scipy.ndimage import gaussian_filter

    # Vessels are rare, so plain quantiles would leave them few bins.
    balanced = np.where(labels, 1 / labels.mean(), 1 / (1 - labels.mean()))
    levels = np.arange(1, BINS) / BINS
    edges = np.array(
        [np.quantile(column, levels, weights=balanced, method="inverted_cdf") for column in values.T]
    )
    bins, tables, seen = _bins(values.T, edges), [], set[int]()
    for group in groups:
        cells, logs = _cells(bins, group), []
        for members in (~labels, labels):
            counts = np.bincount(cells[members], minlength=BINS ** len(group)).reshape([BINS] * len(group))
            smooth = gaussian_filter(counts.astype(float), SMOOTHING_BINS) + PRIOR_SAMPLES * members.mean()
            if seen:
                new = tuple(axis for axis, feature in enumerate(group) if feature not in seen)
                smooth /= smooth.sum(axis=new, keepdims=True)
            logs.append(np.log(smooth))
        tables.append((logs[1] - logs[0]).round(DECIMALS).ravel().tolist())
        seen.update(group)
    return {"edges": edges.tolist(), "groups": [list(group) for group in groups], "tables": tables}


class Histograms:
    def __init__(self, learned: Mapping[str, Any]) -> None:
        self._edges, self._groups = np.array(learned["edges"], np.float32), learned["groups"]
        self._tables = [
            np.array(table, np.float32).reshape(BINS ** len(group))
            for table, group in zip(learned["tables"], self._groups, strict=True)
        ]

    def log_odds(self, columns: Floats) -> Floats:
        """Of each sample of (feature, sample) `columns`."""
        bins, odds = _bins(columns, self._edges), np.zeros(columns.shape[1], np.float32)
        for table, group in zip(self._tables, self._groups, strict=True):
            odds += table.take(_cells(bins, group))
        return odds
