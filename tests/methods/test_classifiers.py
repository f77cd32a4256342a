import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier

from fabc_dask.methods.classic.classifiers.histograms import Histograms, fit_histograms
from fabc_dask.methods.classic.classifiers.linear import Linear, fit_least_squares
from fabc_dask.methods.classic.classifiers.mixture import Mixtures, fit_mixture, fit_mixtures
from fabc_dask.methods.classic.classifiers.neighbours import Neighbours, keep_samples
from fabc_dask.methods.classic.pooled import most_accurate_threshold


def two_classes(count=6000, seed=0):
    """Unit Gaussians one apart on each of three axes, so the true log-odds are linear."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < 0.2
    return (rng.normal(size=(count, 3)) + labels[:, None]).astype(np.float32), labels


def log_density(mixture, values):
    parts = [np.log(w) + multivariate_normal(m, c).logpdf(values) for w, m, c in zip(*mixture, strict=True)]
    return logsumexp(parts, axis=0)


def test_a_mixture_fits_as_well_as_scikit_learns():
    rng = np.random.default_rng(0)
    blobs = [rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3)) + rng.normal(0, 3, 3) for _ in range(3)]
    values = np.concatenate(blobs).astype(np.float32)
    theirs = GaussianMixture(6, reg_covar=1e-3, random_state=0).fit(values).score(values)
    assert log_density(fit_mixture(values, 6, 40, rng), values).mean() > theirs - 0.02


def test_mixtures_follow_bayes_rule_even_far_from_the_samples():
    values, labels = two_classes()
    learned = fit_mixtures(values, labels, (3, 2), 10, 0)
    assert sum(learned["vessel"]["weights"]) == pytest.approx(labels.mean())
    probes = np.concatenate([values, 30 * values[:50]])
    vessel, background = (log_density(learned[name].values(), probes) for name in ("vessel", "background"))
    np.testing.assert_allclose(
        Mixtures(learned).log_odds(probes.T), vessel - background, atol=1e-3, rtol=1e-3
    )


def test_a_mixture_survives_identical_samples_and_fewer_than_its_components():
    values, labels = np.repeat(np.float32([[0, 0], [1, 1]]), 3, axis=0), np.arange(6) >= 3
    odds = Mixtures(fit_mixtures(values, labels, (20, 20), 5, 0)).log_odds(values.T)
    np.testing.assert_array_equal(odds > 0, labels)


@pytest.mark.parametrize("neighbours", [1, 15])
def test_neighbours_vote_as_in_scikit_learn(neighbours):
    (values, labels), probes = two_classes(), two_classes(500, 1)[0]
    ours = Neighbours(keep_samples(values, labels), neighbours).log_odds(probes.T) > 0
    assert np.mean(ours == KNeighborsClassifier(neighbours).fit(values, labels).predict(probes)) > 0.99


def test_least_squares_equals_scikit_learns():
    values, labels = two_classes()
    theirs = LinearRegression().fit(values, 2 * labels - 1).predict(values)
    np.testing.assert_allclose(
        Linear(fit_least_squares(values, labels)).log_odds(values.T), 2 * theirs, atol=1e-4
    )


def test_chained_histograms_count_a_shared_feature_once():
    values, labels = two_classes(200_000)
    odds = Histograms(fit_histograms(values, labels, [(0, 1), (1, 2)])).log_odds(values.T)
    true = values.sum(axis=1) - 1.5 + np.log(0.2 / 0.8)
    assert np.median(np.abs(odds - true)) < 0.2


def test_no_threshold_is_more_accurate_than_the_chosen_one():
    values, labels = two_classes(400)
    scores = values[:, 0].round(1)
    best = max(np.mean((scores > cut) == labels) for cut in scores)
    assert np.mean((scores > most_accurate_threshold(scores, labels)) == labels) == best
