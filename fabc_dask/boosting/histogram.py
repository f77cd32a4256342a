"""Per-feature weighted histograms. Their sums are integers, so no order of adding changes them."""

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Bytes
from fabc_dask.jit import kernel

# One read fetches the bins of this many features, and their histograms fit the first-level cache together.
FEATURES_PER_WORD = 8

Integers = NDArray[np.int64]
Words = NDArray[np.uint64]


@kernel
def pack(columns: Bytes) -> Words:
    """(feature, sample) bins as (word, sample), the last word filled up with zeros."""
    words = np.zeros((-(-len(columns) // FEATURES_PER_WORD), columns.shape[1]), np.uint64)
    for feature in range(len(columns)):
        word, shift = words[feature // FEATURES_PER_WORD], np.uint64(8 * (feature % FEATURES_PER_WORD))
        for i in range(columns.shape[1]):
            word[i] |= np.uint64(columns[feature, i]) << shift
    return words


def empty_histogram(words: Words, slots: int, bins: int) -> Integers:
    """(slot, feature, bin), with the features that fill up the last word."""
    return np.zeros((slots, FEATURES_PER_WORD * len(words), bins), np.int64)


@kernel
def accumulate(
    words: Words, picked: NDArray[np.uint32], weights: Integers, slots: Bytes, out: Integers
) -> None:
    """Add `weights[j]` to the bins of sample `picked[j]`, in that sample's slot of `out`."""
    slot_size, bins = np.uint64(out[0].size), np.uint64(out.shape[2])
    for group in range(len(words)):
        column, sums = words[group], out.ravel()[group * FEATURES_PER_WORD * out.shape[2] :]
        for j in range(picked.size):
            word, weight, at = column[picked[j]], weights[j], np.uint64(slots[picked[j]]) * slot_size
            for _ in range(FEATURES_PER_WORD):
                sums[at + (word & np.uint64(255))] += weight
                word, at = word >> np.uint64(8), at + bins
