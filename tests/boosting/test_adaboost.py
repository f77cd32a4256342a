import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fabc_dask import image_features, open_dataset
from fabc_dask.boosting import adaboost
from fabc_dask.boosting.adaboost import fit_adaboost, most_accurate_thresholds
from fabc_dask.boosting.executor import SerialExecutor
from fabc_dask.boosting.shards import Samples, bin_samples
from fabc_dask.boosting.stumps import Stumps
from fabc_dask.errors import FabcError
from fabc_dask.store.dataset import read_image
from tests.boosting.samples import UnreliableExecutor, draw_groups, pooled


def exhaustive_adaboost(values, labels, rounds):
    """The paper's algorithm: every threshold of every feature, with floating-point weights."""
    signs, weights = np.where(labels, 1.0, -1.0), np.full(len(labels), 1 / len(labels))
    order = np.argsort(values.T, axis=1)
    ordered = np.take_along_axis(values.T, order, axis=1)
    stumps = []
    for _ in range(rounds):
        signed = weights * signs
        agreement = (signed.sum() - 2 * signed[order].cumsum(axis=1))[:, :-1] * (np.diff(ordered) > 0)
        feature, rank = np.unravel_index(abs(agreement).argmax(), agreement.shape)
        vote = np.arctanh(agreement[feature, rank])
        weights *= np.exp(-vote * signs * np.where(values[:, feature] > ordered[feature, rank], 1, -1))
        weights /= weights.sum()
        stumps.append((feature, ordered[feature, rank], vote))
    return Stumps(*map(np.array, zip(*stumps, strict=True)))


def fit(parts, held_out=((),), rounds=25, executor=None):
    return fit_adaboost(bin_samples(executor or SerialExecutor(), parts), held_out, rounds=rounds)


def assert_identical(first, second):
    for field in ("features", "cuts", "votes"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))


@pytest.mark.parametrize("seed", range(4))
def test_it_is_the_exhaustive_algorithm_when_every_threshold_is_an_edge(seed):
    parts = draw_groups(seed, levels=12)
    [ours], expected = fit(parts, rounds=60), exhaustive_adaboost(*pooled(parts), 60)
    np.testing.assert_array_equal(ours.features, expected.features)
    np.testing.assert_array_equal(ours.cuts, expected.cuts)
    np.testing.assert_allclose(ours.votes, expected.votes, rtol=1e-6)


def test_bins_cost_no_accuracy_on_real_samples(drive):
    dataset, rng, parts = open_dataset(drive), np.random.default_rng(0), []
    for name in ("21_training", "24_training", "27_training", "30_training"):
        _, fov, (label, _) = read_image(dataset.sel(image=name))
        pixels = rng.choice(np.flatnonzero(fov), 20_000, replace=False)
        values = image_features(dataset.sel(image=name)).values.reshape(41, -1)[:, pixels].T.copy()
        parts.append(Samples(values, label.ravel()[pixels], values))
    training = [Samples(part.values[:8000], part.labels[:8000], part.values[:8000]) for part in parts]
    values, labels = pooled([Samples(part.values[8000:], part.labels[8000:], None) for part in parts])
    binned = fit(training, rounds=100)[0].margin(values.T)
    exact = exhaustive_adaboost(*pooled(training), 100).margin(values.T)
    assert roc_auc_score(labels, binned) > roc_auc_score(labels, exact) - 0.001
    assert np.mean((binned > 0) == labels) > np.mean((exact > 0) == labels) - 0.001


@given(shards=st.integers(1, 6), seed=st.integers(0, 100))
def test_shards_lost_state_and_repeated_rounds_change_no_bit(shards, seed):
    parts, held_out = draw_groups(0), [(0,), (1, 2)]
    troubled = fit(parts, held_out, executor=UnreliableExecutor(shards, seed))
    for ours, expected in zip(troubled, fit(parts, held_out), strict=True):
        assert_identical(ours, expected)


def test_a_fold_equals_training_without_its_held_out_samples(monkeypatch):
    monkeypatch.setattr(adaboost, "FOLDS_AT_ONCE", 4)
    parts = draw_groups(1)
    for group, fold in enumerate(fit(parts, [(group,) for group in range(6)])):
        emptied = parts[group]._replace(values=parts[group].values[:0], labels=parts[group].labels[:0])
        assert_identical(fold, fit([*parts[:group], emptied, *parts[group + 1 :]])[0])


def test_weights_neither_overflow_nor_vanish_in_many_rounds():
    values = np.random.default_rng(0).integers(0, 8, (300, 3)).astype(np.float32)
    labels = values.sum(axis=1) > 10
    [ours] = fit([Samples(values, labels, values)], rounds=3000)
    signed = ours.margin(values.T) * np.where(labels, 1, -1)
    assert signed.min() > 10


def test_one_perfect_stump_gives_a_finite_model():
    values = np.arange(100, dtype=np.float32)[:, None]
    [ours] = fit([Samples(values, values[:, 0] < 30, values)])
    assert np.isfinite(ours.votes).all()
    np.testing.assert_array_equal(ours.margin(values.T) > 0, values[:, 0] < 30)


def test_samples_of_one_class_are_refused():
    [part] = draw_groups(0, groups=1)
    with pytest.raises(FabcError, match="one class"):
        fit([part._replace(labels=part.labels & False)])


def test_the_threshold_is_the_most_accurate_on_the_training_samples():
    parts, held_out = draw_groups(2), [(5,)]
    samples = bin_samples(SerialExecutor(), parts)
    models = fit_adaboost(samples, held_out, rounds=8)
    [threshold] = most_accurate_thresholds(samples, models, held_out)
    values, labels = pooled(parts[:5])
    margin = models[0].margin(values.T)
    assert np.mean((margin > threshold) == labels) == max(
        np.mean((margin > t) == labels) for t in set(margin)
    )
