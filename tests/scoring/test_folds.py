import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabc_dask.errors import FabcError
from fabc_dask.scoring.folds import assign_folds


@given(
    st.lists(st.sampled_from(["", "a", "b", "c", "d"]), max_size=20),
    st.sampled_from([None, 2, 3]),
    st.integers(0, 9),
)
def test_a_subject_stays_in_one_fold_and_no_fold_is_empty(subjects, folds, seed):
    subjects = np.array([*subjects, "x", "y", "z"])
    fold_of = assign_folds(subjects.tolist(), [f"digest{i}" for i in range(len(subjects))], folds, seed)
    assert all(len(set(fold_of[subjects == name])) == 1 for name in set(subjects) - {""})
    assert set(fold_of) == set(range(folds or len(set(subjects) - {""}) + (subjects == "").sum()))


def test_copies_of_one_photograph_join_their_subjects():
    assert assign_folds(["a", "a", "b", "", ""], list("12234"), None, 0).tolist() == [0, 0, 0, 1, 2]


def test_the_seed_shuffles_equal_folds():
    first, second = (assign_folds([""] * 12, list("abcdefghijkl"), 3, seed) for seed in (0, 1))
    assert np.bincount(first).tolist() == [4, 4, 4]
    assert (first != second).any()


@pytest.mark.parametrize(("folds", "message"), [(1, "at least 2"), (3, "there are 2")])
def test_impossible_folds_are_refused(folds, message):
    with pytest.raises(FabcError, match=message):
        assign_folds(["a", "a", "b"], list("123"), folds, 0)
