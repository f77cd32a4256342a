"""Turn features into bytes.

A value's bin is the number of edges strictly below it, so `bin <= b` exactly when `value <= edges[b]`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel

BLOCK_SAMPLES = 512
# Finite, since a model may cut there, and its file holds only finite numbers.
ABOVE_ALL = 3e38

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]


def find_edges(draws: Sequence[Floats], bins: int) -> Floats:
    """Edges (feature, bins - 1) that give the pooled (sample, feature) draws equally full bins.

    `bins` is a power of two up to 256. A feature with few distinct values has `ABOVE_ALL` as its last edges.
    """
    columns = np.concatenate(draws).T.copy()
    columns.sort(axis=1)
    edges = np.full((len(columns), bins - 1), ABOVE_ALL, np.float32)
    for feature, quantiles in enumerate(columns[:, np.arange(1, bins) * columns.shape[1] // bins]):
        distinct = np.unique(quantiles)
        edges[feature, : len(distinct)] = distinct
    return edges


@kernel
def bin_values(values: Floats, edges: Floats) -> Bytes:
    """The (feature, sample) bins of (sample, feature) values."""
    bins = np.empty(values.shape[::-1], np.uint8)
    column, found = np.empty(BLOCK_SAMPLES, np.float32), np.empty(BLOCK_SAMPLES, np.uint32)
    for start in range(0, len(values), BLOCK_SAMPLES):
        block = values[start : start + BLOCK_SAMPLES]
        for feature in range(values.shape[1]):
            for i in range(len(block)):
                column[i], found[i] = block[i, feature], 0
            # A binary search without branches, one step at a time for the whole block.
            step = (edges.shape[1] + 1) // 2
            while step:
                probes = edges[feature, step - 1 :]
                for i in range(len(block)):
                    found[i] += np.uint32(step) * np.uint32(probes[found[i]] < column[i])
                step //= 2
            binned = bins[feature, start:]
            for i in range(len(block)):
                binned[i] = found[i]
    return bins
