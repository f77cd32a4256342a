"""Divide images into folds, so that no subject is on both sides."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fabc_dask.errors import FabcError
from fabc_dask.scoring.subjects import number_subjects


def assign_folds(
    subjects: Sequence[str], digests: Sequence[str], folds: int | None, seed: int
) -> NDArray[np.intp]:
    """Each image's fold, from 0. Without `folds`, each subject is a fold."""
    numbers = number_subjects(subjects, digests)
    groups = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    count = len(groups) if folds is None else folds
    if folds is not None and folds < 2:
        raise FabcError(f"cross-validation needs at least 2 folds, not {folds}")
    if max(count, 2) > len(groups):
        raise FabcError(f"{max(count, 2)} folds need as many subjects, but there are {len(groups)}")
    if folds is not None:
        shuffled = [groups[i] for i in np.random.default_rng(seed).permutation(len(groups))]
        groups = sorted(shuffled, key=len, reverse=True)
    fold_of, sizes = np.empty(len(subjects), np.intp), np.zeros(count, int)
    for group in groups:
        fold_of[group] = emptiest = sizes.argmin()
        sizes[emptiest] += len(group)
    return fold_of
