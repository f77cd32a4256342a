import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabc_dask import FabcError
from fabc_dask.scoring.splits import make_splits


@given(
    st.lists(st.integers(1, 4), min_size=3, max_size=12), st.sampled_from(["halves", 2]), st.integers(0, 99)
)
def test_a_random_split_uses_every_image_and_divides_no_subject(sizes, kind, seed):
    subjects = np.repeat(np.arange(len(sizes)), sizes)
    splits = make_splits(kind, [""] * len(subjects), subjects, 3, seed)
    for split in splits:
        assert sorted([*split.training, *split.test]) == list(range(len(subjects)))
        assert min(len(split.training), len(split.test)) > 0
        assert not set(subjects[split.training]) & set(subjects[split.test])
    if kind == "halves":
        assert (np.bincount(np.concatenate([split.test for split in splits])) == 3).all()


def test_repeats_differ_and_have_the_asked_size():
    trainings = {tuple(split.training) for split in make_splits(15, [""] * 45, np.arange(45), 20, 0)}
    assert [len(training) for training in trainings] == [15] * 20


def test_a_sets_own_split_is_used_once_and_does_not_train_on_a_test_subject():
    [split] = make_splits(None, ["training", "training", "test", ""], np.array([0, 1, 1, 2]), 5, 0)
    assert (list(split.training), list(split.test)) == ([0], [2])


@pytest.mark.parametrize(
    ("names", "test"), [(["", "training", "val", "holdout"], [2, 3]), (["", "", "val", "test"], [3])]
)
def test_images_that_a_split_holds_back_are_not_trained_on(names, test):
    [split] = make_splits(None, names, np.arange(4), 5, 0)
    assert (list(split.training), list(split.test)) == ([0, 1], test)


@pytest.mark.parametrize(
    ("kind", "cause"), [("fixed", "of its own"), ("thirds", "must be"), (0, "must be"), (4, "too few")]
)
def test_an_impossible_split_is_refused(kind, cause):
    with pytest.raises(FabcError, match=cause):
        make_splits(kind, [""] * 4, np.arange(4), 1, 0)
