"""The vote of the k nearest training samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fabc_dask.methods.protocol import Floats, Mask

BLOCK_SAMPLES = 16384
DECIMALS = 3


def keep_samples(values: Floats, labels: Mask) -> dict[str, Any]:
    rounded = values.astype(np.float64).round(DECIMALS)
    return {"background": rounded[~labels].tolist(), "vessel": rounded[labels].tolist()}


class Neighbours:
    def __init__(self, learned: Mapping[str, Any], neighbours: int) -> None:
        from scipy.spatial import KDTree

        self._tree = KDTree([*learned["background"], *learned["vessel"]], leafsize=32, balanced_tree=False)
        self._first_vessel, self._neighbours = len(learned["background"]), min(neighbours, self._tree.n)

    def log_odds(self, columns: Floats) -> Floats:
        """Of each sample of (feature, sample) `columns`. Each class starts with half a vote."""
        votes = np.empty(columns.shape[1], np.float32)
        for at in range(0, votes.size, BLOCK_SAMPLES):
            _, nearest = self._tree.query(columns[:, at : at + BLOCK_SAMPLES].T, self._neighbours)
            votes[at : at + BLOCK_SAMPLES] = (nearest >= self._first_vessel).reshape(len(nearest), -1).sum(1)
        return np.log((votes + 0.5) / (self._neighbours - votes + 0.5))
