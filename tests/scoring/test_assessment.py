import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fabc_dask import open_dataset
from fabc_dask.scoring.assessment import assess
from fabc_dask.scoring.overlap import centreline_dice, compare_masks
from fabc_dask.scoring.roc import FALSE_POSITIVE_RATES, area_of_histogram, roc
from fabc_dask.store.dataset import read_image


@given(seed=st.integers(0, 1000), decimals=st.integers(0, 4))
def test_figures_agree_with_scikit_learn(seed, decimals):
    rng = np.random.default_rng(seed)
    truth, fov = rng.random((2, 30, 40)) < [[[0.2]], [[0.8]]]
    score = (truth + rng.normal(size=truth.shape)).round(decimals).astype(np.float32)
    mask = (score > 0.8) & fov
    y, found = truth[fov], mask[fov]
    expected = {
        "auc": metrics.roc_auc_score(y, score[fov]),
        "dice": metrics.f1_score(y, found),
        "accuracy": metrics.accuracy_score(y, found),
        "sensitivity": metrics.recall_score(y, found),
        "specificity": metrics.recall_score(y, found, pos_label=False),
        "kappa": metrics.cohen_kappa_score(y, found),
        "mcc": metrics.matthews_corrcoef(y, found),
        "accuracy_frame": metrics.accuracy_score(truth.ravel(), mask.ravel()),
    }
    figures = assess(score, mask, fov, truth, None).figures
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_the_curve_and_the_pooled_area_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.random(20_000) < 0.15
    score = (3 * truth + 2 * rng.normal(size=truth.shape)).astype(np.float32)
    false, true, _ = metrics.roc_curve(truth, score)
    curve = roc(score, truth)
    np.testing.assert_allclose(
        curve.true_positive_rates, np.interp(FALSE_POSITIVE_RATES, false, true), atol=0.005
    )
    halves = roc(score[:5000], truth[:5000]).histogram + roc(score[5000:], truth[5000:]).histogram
    assert area_of_histogram(halves) == pytest.approx(curve.area, abs=1e-4)


def test_cldice_forgives_width_but_not_a_missing_branch():
    truth = np.zeros((60, 100), bool)
    truth[10:13, 10:90] = truth[40:43, 10:90] = True
    wider = truth | np.roll(truth, 1, axis=0) | np.roll(truth, -1, axis=0)
    assert centreline_dice(wider, truth) == 1
    assert centreline_dice(truth & (np.arange(60) < 30)[:, None], truth) == pytest.approx(2 / 3)


def test_undefined_figures_are_nan():
    nothing, fov = np.zeros((8, 8), bool), np.ones((8, 8), bool)
    figures = assess(np.zeros((8, 8), np.float32), nothing, fov, nothing, None).figures
    assert {name for name, value in figures.items() if not math.isnan(value)} == {
        "accuracy",
        "specificity",
        "accuracy_frame",
    }


def test_drives_second_observer_scores_as_published(drive):
    dataset = open_dataset(drive)
    images = (read_image(dataset.isel(image=i)) for i in np.flatnonzero(dataset["split"] == "test"))
    figures = [compare_masks(second, first, fov) for _, fov, (first, second) in images]
    assert np.mean([each["accuracy"] for each in figures]) == pytest.approx(0.9473, abs=1e-4)
    assert np.mean([each["accuracy_frame"] for each in figures]) == pytest.approx(0.9637, abs=1e-4)
