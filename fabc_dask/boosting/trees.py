"""A sum of oblivious trees. Every node of a level asks the same question, so prediction has no branches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Floats
from fabc_dask.jit import kernel

BLOCK_SAMPLES = 512


@dataclass(frozen=True, eq=False)
class Trees:
    """Tree t adds `leaves[t, n]`, where bit d of n says that `features[t, d]` is above `cuts[t, d]`."""

    features: NDArray[np.int64]
    cuts: Floats
    leaves: Floats

    def describe(self) -> dict[str, Any]:
        """As JSON data, with the shortest decimals that give back each 32-bit value."""
        return {name: a.astype(str).astype(a.dtype.kind + "8").tolist() for name, a in vars(self).items()}

    @classmethod
    def restore(cls, description: Mapping[str, Any], features: int) -> Trees:
        """The trees that `describe` gave. The kernel checks no bounds, so their sizes are checked here."""
        asked, cuts, leaves = (
            np.array(description[part], np.float32) for part in ("features", "cuts", "leaves")
        )
        count, depth = asked.shape
        fits = cuts.shape == (count, depth) and leaves.shape == (count, 2**depth)
        if not (fits and asked.min() >= 0 and asked.max() < features):
            raise ValueError("the trees' arrays do not fit together")
        return cls(asked.astype(np.int64), cuts, leaves)

    def add_to(self, margin: Floats, columns: np.ndarray) -> None:
        """Add the trees' sum for each sample of C-ordered (feature, sample) `columns`."""
        _add_leaves(columns, self.features, self.cuts, self.leaves, margin)


@kernel
def _add_leaves(
    columns: np.ndarray, features: NDArray[np.int64], cuts: Floats, leaves: Floats, margin: Floats
) -> None:
    trees, depth = features.shape
    leaf_of = np.empty(BLOCK_SAMPLES, np.uint32)
    for start in range(0, margin.size, BLOCK_SAMPLES):
        block = margin[start : start + BLOCK_SAMPLES]
        for tree in range(trees):
            leaf_of[:] = 0
            for level in range(depth):
                values, cut, bit = (
                    columns[features[tree, level], start:],
                    cuts[tree, level],
                    np.uint32(1 << level),
                )
                for i in range(block.size):
                    leaf_of[i] |= bit if values[i] > cut else np.uint32(0)
            outputs = leaves[tree]
            for i in range(block.size):
                block[i] += outputs[leaf_of[i]]
