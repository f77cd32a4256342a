"""Bayes' rule with one full-covariance Gaussian mixture a class.

A Gaussian's log density is linear in the monomials 1, x_i and x_i x_j. So one matrix product gives every
component's density at a block of samples, and another gives the moments that re-estimate the components.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.methods.protocol import Floats, Mask

Reals = NDArray[np.float64]

BLOCK_SAMPLES = 4096
# Of standardised features. Grey levels are discrete, and a component would collapse on one of them.
SMALLEST_VARIANCE = 1e-3
# Smaller exponents add nothing to a sum, and would make slow, denormal numbers.
LOWEST_EXPONENT = -60


class Mixture(NamedTuple):
    weights: Reals
    means: Reals
    covariances: Reals

    def coefficients(self) -> Floats:
        """(component, monomial): the log of each component's weight times its density."""
        precisions, dimensions = np.linalg.inv(self.covariances), self.means.shape[1]
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        volume = np.linalg.slogdet(self.covariances)[1] + dimensions * np.log(2 * np.pi)
        constant = np.log(self.weights) - (volume + (linear * self.means).sum(axis=1)) / 2
        i, j = np.triu_indices(dimensions)
        quadratic = precisions[:, i, j] * np.where(i == j, -0.5, -1)
        return np.column_stack([constant, linear, quadratic]).astype(np.float32)


def _monomials(columns: Floats) -> Floats:
    i, j = np.triu_indices(len(columns))
    return np.concatenate([np.ones_like(columns[:1]), columns, columns[i] * columns[j]])


def _densities(coefficients: Floats, monomials: Floats) -> tuple[Floats, Floats]:
    """(component, sample) densities relative to each sample's largest, and the log of that largest."""
    logs = coefficients @ monomials
    largest = logs.max(axis=0)
    logs -= largest
    return np.exp(np.maximum(logs, LOWEST_EXPONENT, out=logs), out=logs), largest


def _from_moments(moments: Reals, dimensions: int) -> Mixture:
    moments = moments[moments[:, 0] > 0.5]  # A component that has lost its samples is dropped.
    shares = moments / moments[:, :1]
    means, products = shares[:, 1 : dimensions + 1], np.empty((len(moments), dimensions, dimensions))
    i, j = np.triu_indices(dimensions)
    products[:, i, j] = products[:, j, i] = shares[:, dimensions + 1 :]
    variances, axes = np.linalg.eigh(products - means[:, :, None] * means[:, None, :])
    covariances = np.einsum("kij,kj,klj->kil", axes, np.maximum(variances, SMALLEST_VARIANCE), axes)
    return Mixture(moments[:, 0] / moments[:, 0].sum(), means, covariances)


def fit_mixture(values: Floats, components: int, iterations: int, rng: np.random.Generator) -> Mixture:
    """Expectation-maximisation, from narrow components at random samples."""
    count, dimensions = values.shape
    means = values[rng.choice(count, min(components, count), replace=False)].astype(np.float64)
    spread = np.diag(np.maximum(values.var(axis=0, dtype=np.float64) / components, SMALLEST_VARIANCE))
    mixture = Mixture(np.full(len(means), 1 / len(means)), means, np.tile(spread, (len(means), 1, 1)))
    blocks = [_monomials(values[at : at + BLOCK_SAMPLES].T.copy()) for at in range(0, count, BLOCK_SAMPLES)]
    for _ in range(iterations):
        coefficients = mixture.coefficients()
        moments = np.zeros(coefficients.shape)
        for monomials in blocks:
            densities, _ = _densities(coefficients, monomials)
            moments += densities @ (monomials / densities.sum(axis=0)).T
        mixture = _from_moments(moments, dimensions)
    return mixture


def fit_mixtures(
    values: Floats, labels: Mask, components: tuple[int, int], iterations: int, seed: int
) -> dict[str, Any]:
    """`components` is for the background and for vessels. A class's weights add up to its prior."""
    learned = {}
    for name, members, count in zip(("background", "vessel"), (~labels, labels), components, strict=True):
        mixture = fit_mixture(values[members], count, iterations, np.random.default_rng(seed))
        mixture = mixture._replace(weights=mixture.weights * members.mean())
        learned[name] = {field: value.tolist() for field, value in mixture._asdict().items()}
    return learned


class Mixtures:
    def __init__(self, learned: Mapping[str, Any]) -> None:
        self._coefficients = [
            Mixture(*(np.array(learned[name][field]) for field in Mixture._fields)).coefficients()
            for name in ("background", "vessel")
        ]

    def log_odds(self, columns: Floats) -> Floats:
        """Of each sample of (feature, sample) `columns`."""
        odds = np.zeros(columns.shape[1], np.float32)
        for at in range(0, odds.size, BLOCK_SAMPLES):
            monomials = _monomials(columns[:, at : at + BLOCK_SAMPLES])
            for sign, coefficients in zip((-1, 1), self._coefficients, strict=True):
                densities, largest = _densities(coefficients, monomials)
                odds[at : at + BLOCK_SAMPLES] += sign * (np.log(densities.sum(axis=0)) + largest)
        return odds
