import numpy as np
import pytest

from fabc_dask.scoring.statistics import bootstrap_interval, holm, paired_p_value


def test_the_interval_is_two_standard_errors_and_copies_of_a_subject_do_not_narrow_it():
    values, subjects = np.random.default_rng(0).normal(size=200), np.arange(200)
    low, high = bootstrap_interval(values, subjects)
    assert [values.mean() - low, high - values.mean()] == pytest.approx(
        [1.96 * values.std() / 200**0.5] * 2, rel=0.1
    )
    assert bootstrap_interval(values.repeat(4), subjects.repeat(4)) == pytest.approx((low, high))


def test_the_paired_test_counts_subjects_and_not_images():
    assert paired_p_value(np.arange(1, 21), np.arange(20) // 4) == pytest.approx(2 / 2**5)
    assert paired_p_value(np.zeros(6), np.arange(6)) == 1


def test_one_subject_gives_no_interval_and_no_test():
    values, subjects = [0.1, 0.2, np.nan], [0, 0, 1]
    assert np.isnan([*bootstrap_interval(values, subjects), paired_p_value(values, subjects)]).all()


def test_holms_correction_steps_down_and_keeps_the_order():
    np.testing.assert_allclose(holm([0.04, np.nan, 0.01, 0.03, 0.9]), [0.09, np.nan, 0.04, 0.09, 0.9])
