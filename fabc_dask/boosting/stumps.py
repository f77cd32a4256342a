"""A weighted vote of decision stumps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Floats
from fabc_dask.jit import kernel

BLOCK_SAMPLES = 2048


@dataclass(frozen=True, eq=False)
class Stumps:
    """Stump t adds `votes[t]` where feature `features[t]` is above `cuts[t]`, and subtracts it elsewhere."""

    features: NDArray[np.int64]
    cuts: Floats
    votes: NDArray[np.float64]

    def margin(self, columns: np.ndarray) -> Floats:
        """The summed vote for each sample of (feature, sample) `columns`. It is positive for class 1."""
        return _vote(np.ascontiguousarray(columns), self.features, self.cuts, self.votes.astype(np.float32))


@kernel
def _vote(columns: np.ndarray, features: NDArray[np.int64], cuts: Floats, votes: Floats) -> Floats:
    margin = np.zeros(columns.shape[1], np.float32)
    for start in range(0, margin.size, BLOCK_SAMPLES):
        block = margin[start : start + BLOCK_SAMPLES]
        for stump in range(features.size):
            values, cut, vote = columns[features[stump], start:], cuts[stump], votes[stump]
            for i in range(block.size):
                block[i] += vote if values[i] > cut else -vote
    return margin
