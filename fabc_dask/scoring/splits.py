"""Divide a data set into training and test images, again and again, with no subject on both sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.errors import FabcError

FIXED, HALVES = "fixed", "halves"


class Split(NamedTuple):
    repeat: int
    training: NDArray[np.intp]
    test: NDArray[np.intp]


def may_train(names: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each image may be trained on by default. Any split but `training` holds its images back."""
    return np.isin(names, ["training", ""])


def holds_back_unnamed(names: Sequence[str]) -> bool:
    """Whether some images are held back and some not, though not by the pair `training` and `test`."""
    return len(set(may_train(names))) == 2 and not {"training", "test"} <= set(names)


def make_splits(
    kind: str | int | None, names: Sequence[str], subjects: NDArray[np.intp], repeats: int, seed: int
) -> list[Split]:
    """Split images whose own splits are `names`, and whose subjects are numbered from 0.

    `kind` is "fixed" (the set's own, once), "halves" (each random half tests the other), or a number of
    random training images. Without it, the set's own split is used if it has one, and otherwise halves.
    Its own is `training` against `test`, or else what may be trained on against what is held back.
    """
    training, test = (np.asarray(names) == name for name in ("training", "test"))
    if holds_back_unnamed(names):
        training, test = may_train(names), test if test.any() else ~may_train(names)
    has_own = training.any() and test.any()
    if kind == FIXED or (kind is None and has_own):
        if not has_own:
            raise FabcError("it has no labelled training and test splits of its own")
        training &= ~np.isin(subjects, subjects[test])
        if not training.any():
            raise FabcError("every subject of its training split is in its test split too")
        return [Split(0, np.flatnonzero(training), np.flatnonzero(test))]
    halves = kind in (None, HALVES)
    if not halves and (type(kind) is not int or kind < 1):
        raise FabcError(
            f"its split is {kind!r}, but must be {FIXED}, {HALVES} or a number of training images"
        )
    wanted, sizes, splits = kind if isinstance(kind, int) else len(subjects) / 2, np.bincount(subjects), []
    if len(sizes) < 2 or wanted >= len(subjects):
        raise FabcError(
            f"its {len(subjects)} images of {len(sizes)} subjects are too few to leave some to test"
        )
    for repeat in range(repeats):
        order = np.random.default_rng([seed, repeat]).permutation(len(sizes))
        taken = 1 + np.abs(sizes[order].cumsum()[:-1] - wanted).argmin()
        chosen = np.isin(subjects, order[:taken])
        splits.append(Split(repeat, np.flatnonzero(chosen), np.flatnonzero(~chosen)))
        if halves:
            splits.append(Split(repeat, splits[-1].test, splits[-1].training))
    return splits
