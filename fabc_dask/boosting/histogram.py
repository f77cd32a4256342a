"""Per-feature weighted histograms. Their sums are integers, so no order of adding changes them."""

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Bytes
from fabc_dask.jit import kernel

Integers = NDArray[np.int64]


@kernel
def accumulate(
    rows: Bytes, picked: NDArray[np.uint32], weights: Integers, slots: Bytes, out: Integers
) -> None:
    """For each `picked[j]`, add `weights[j]` to that sample's slot of `out`, which is (slot, feature, bin)."""
    features = np.uint64(rows.shape[1])
    for j in range(picked.size):
        i, weight = picked[j], weights[j]
        slot = slots[i]
        for feature in range(features):
            out[slot, feature, rows[i, feature]] += weight
