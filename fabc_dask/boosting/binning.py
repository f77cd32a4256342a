"""Turn features into bytes.

A value's bin is the number of edges strictly below it, so `bin <= b` exactly when `value <= edges[b]`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel

BINS = 256
BLOCK_ROWS = 512

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]


def find_edges(draws: Sequence[Floats]) -> Floats:
    """Edges (feature, 255) that give the pooled (sample, feature) draws equally full bins.

    A feature with few distinct values has fewer edges, and the rest are infinite.
    """
    columns = np.concatenate(draws).T.copy()
    columns.sort(axis=1)
    edges = np.full((len(columns), BINS - 1), np.inf, np.float32)
    for feature, quantiles in enumerate(columns[:, np.arange(1, BINS) * columns.shape[1] // BINS]):
        distinct = np.unique(quantiles)
        edges[feature, : len(distinct)] = distinct
    return edges


@kernel
def bin_values(values: Floats, edges: Floats) -> Bytes:
    """The bins of (sample, feature) values."""
    bins = np.empty(values.shape, np.uint8)
    column, found = np.empty(BLOCK_ROWS, np.float32), np.empty(BLOCK_ROWS, np.uint32)
    for start in range(0, len(values), BLOCK_ROWS):
        block, binned = values[start : start + BLOCK_ROWS], bins[start : start + BLOCK_ROWS]
        for feature in range(values.shape[1]):
            for i in range(len(block)):
                column[i], found[i] = block[i, feature], 0
            # A binary search without branches, one step at a time for the whole block.
            for level in range(7, -1, -1):
                step, probes = np.uint32(1 << level), edges[feature, (1 << level) - 1 :]
                for i in range(len(block)):
                    found[i] += step * np.uint32(probes[found[i]] < column[i])
            for i in range(len(block)):
                binned[i, feature] = found[i]
    return bins
