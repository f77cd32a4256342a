import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from fabc_dask.boosting.executor import SerialExecutor
from fabc_dask.boosting.logistic import fit_trees
from fabc_dask.boosting.shards import Samples, bin_samples
from tests.boosting.samples import UnreliableExecutor, draw_groups, pooled


def fit(parts, executor=None, trees=60, depth=4):
    samples = bin_samples(executor or SerialExecutor(), parts, 64)
    return fit_trees(samples, trees=trees, depth=depth, learning_rate=0.2, ridge=2)


def margins(trees, values):
    margin = np.zeros(len(values), np.float32)
    trees.add_to(margin, values.T.copy())
    return margin


def test_trees_are_as_good_as_an_independent_booster():
    parts, (values, labels) = draw_groups(0, size=4000), pooled(draw_groups(1, size=2000))
    peer = HistGradientBoostingClassifier(max_iter=60, max_depth=4, learning_rate=0.2, early_stopping=False)
    peers_loss = log_loss(labels, peer.fit(*pooled(parts)).predict_proba(values))
    assert log_loss(labels, 1 / (1 + np.exp(-margins(fit(parts), values)))) < 1.05 * peers_loss


def test_prediction_is_the_sum_of_each_trees_leaf():
    parts = draw_groups(0)
    trees, (values, _) = fit(parts, trees=7), pooled(parts)
    leaves = ((values[:, trees.features] > trees.cuts) << np.arange(4)).sum(axis=-1)
    np.testing.assert_allclose(
        margins(trees, values), trees.leaves[np.arange(7), leaves].sum(axis=1), atol=1e-5
    )


def test_soft_labels_are_learned_as_probabilities_on_top_of_the_priors():
    values = np.random.default_rng(0).normal(size=(20_000, 3)).astype(np.float32)
    shares = np.where(values[:, 1] > 0, 0.7, 0.1).astype(np.float32)
    trees = fit([Samples(values, shares, values, np.full(20_000, 1.5, np.float32))], depth=2)
    assert abs(1 / (1 + np.exp(-1.5 - margins(trees, values))) - shares).mean() < 0.02


@settings(max_examples=10)
@given(shards=st.integers(1, 6), seed=st.integers(0, 100))
def test_shards_lost_state_and_repeated_rounds_change_no_bit(shards, seed):
    parts = draw_groups(0)
    troubled, expected = fit(parts, UnreliableExecutor(shards, seed), trees=6), fit(parts, trees=6)
    for field in ("features", "cuts", "leaves"):
        np.testing.assert_array_equal(getattr(troubled, field), getattr(expected, field))
