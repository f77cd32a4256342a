"""Discrete AdaBoost with stumps, for many folds at once.

A round rescales weights by two factors only. Within each class, only the side of the stump with fewer
samples is touched, and the other side's factor goes into a scale that the driver keeps. The workers report
how their histograms changed, which takes a fraction of the samples. Weights are integers, so the sums are
exact, and the model does not depend on how the samples are shared out.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Bytes
from fabc_dask.boosting.histogram import Integers, accumulate, empty_histogram
from fabc_dask.boosting.rounds import Rounds
from fabc_dask.boosting.shards import FOLDS_AT_ONCE, BinnedSamples, Shard
from fabc_dask.boosting.stumps import Stumps
from fabc_dask.errors import FabcError
from fabc_dask.jit import kernel

INITIAL_WEIGHT = 2**32
MAX_SAMPLES = 2**28
# A class's total weight stays low enough not to overflow, and high enough for rounding not to count.
LOWEST_TOTAL, HIGHEST_TOTAL, RESET_TOTAL = 2.0**46, 2.0**61, 2.0**54
SMALLEST_ERROR = 1e-10
MARGIN_BINS = 4096
BLOCK_SAMPLES = 4096

Reals = NDArray[np.float64]


class Begin(NamedTuple):
    """Give equal weights to the samples that each fold does not hold out."""

    held_out: Sequence[Collection[int]]


class Reweigh(NamedTuple):
    """For each fold, multiply weights by `factors[fold, class, side]`. Side 1 is above the cut."""

    features: Integers
    cuts: Integers
    factors: Reals


def fit_adaboost(
    samples: BinnedSamples,
    held_out: Sequence[Collection[int]] = ((),),
    *,
    rounds: int,
    on_round: Callable[[int], None] = lambda folds: None,
) -> list[Stumps]:
    """One model for each fold, trained on the groups that it does not hold out."""
    models = []
    for first in range(0, len(held_out), FOLDS_AT_ONCE):
        models += _fit_together(samples, held_out[first : first + FOLDS_AT_ONCE], rounds, on_round)
    return models


def _fit_together(
    samples: BinnedSamples, held_out: Sequence[Collection[int]], rounds: int, on_round: Callable[[int], None]
) -> list[Stumps]:
    workers, folds = Rounds(samples, partial(Weights, samples.edges.shape[1] + 1)), np.arange(len(held_out))
    histograms = workers.advance(Begin(held_out))
    counts_below = (histograms // INITIAL_WEIGHT).cumsum(axis=-1)
    if not counts_below[:, :, 0, -1].all():
        raise FabcError("the training samples are all of one class: draw more, or check the labels")
    scales = np.ones((len(folds), 2))
    features, cuts = np.empty((2, len(folds), rounds), np.int64)
    votes = np.empty((len(folds), rounds))
    for t in range(rounds):
        features[:, t], cuts[:, t], correlations = _best_stumps(histograms, scales)
        errors = np.maximum((1 - np.abs(correlations)) / 2, SMALLEST_ERROR)
        odds = ((1 - errors) / errors) ** np.sign(correlations)
        votes[:, t] = np.log(odds) / 2
        if t + 1 < rounds:
            sizes = _sides(counts_below[folds, :, features[:, t]], cuts[:, t])
            masses = _sides(histograms[folds, :, features[:, t]].cumsum(axis=-1), cuts[:, t])
            factors, scales = _split_factors(odds, sizes, masses, scales)
            histograms += workers.advance(Reweigh(features[:, t].copy(), cuts[:, t].copy(), factors))
        on_round(len(folds))
    return [Stumps(features[fold], samples.edges[features[fold], cuts[fold]], votes[fold]) for fold in folds]


def _sides(below: Integers, cuts: Integers) -> Integers:
    """From running sums (fold, class, bin), the sums (fold, class, side)."""
    left = below[np.arange(len(cuts)), :, cuts]
    return np.stack([left, below[..., -1] - left], axis=-1)


def _split_factors(odds: Reals, sizes: Integers, masses: Integers, scales: Reals) -> tuple[Reals, Reals]:
    """Divide the update between the workers' factors (fold, class, side) and new scales (fold, class)."""
    wanted = np.where(np.eye(2, dtype=bool), 1.0, odds[:, None, None])
    kept = np.take_along_axis(wanted, sizes.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
    totals = (masses * wanted).sum(axis=-1)
    in_range = (totals / kept > LOWEST_TOTAL) & (totals / kept < HIGHEST_TOTAL)
    kept = np.where(in_range, kept, totals / RESET_TOTAL)
    scales = scales * kept
    return wanted / kept[..., None], scales / scales.sum(axis=-1, keepdims=True)


@kernel
def _best_stumps(histograms: Integers, scales: Reals) -> tuple[Integers, Integers, Reals]:
    """For each fold, the first feature and cut of least error, and 1 - 2 * error of "above is class 1"."""
    folds = len(histograms)
    features, cuts, correlations = np.zeros(folds, np.int64), np.zeros(folds, np.int64), np.zeros(folds)
    for fold in range(folds):
        negatives, positives = histograms[fold, 0], histograms[fold, 1]
        all_negative, all_positive = negatives[0].sum(), positives[0].sum()
        total = scales[fold, 0] * all_negative + scales[fold, 1] * all_positive
        best = 0.0
        for feature in range(len(negatives)):
            negative_lead, positive_lead = all_negative, all_positive
            for cut in range(histograms.shape[3] - 1):
                negative_lead -= 2 * negatives[feature, cut]
                positive_lead -= 2 * positives[feature, cut]
                agreement = scales[fold, 1] * positive_lead - scales[fold, 0] * negative_lead
                if abs(agreement) > abs(best):
                    best, features[fold], cuts[fold] = agreement, feature, cut
        correlations[fold] = best / total
    return features, cuts, correlations


class Weights:
    """Each fold's sample weights on a shard. A step reports the change of (fold, class, feature, bin)."""

    def __init__(self, bins: int, shard: Shard) -> None:
        self.words, self.columns, self.groups = shard.words, shard.columns, shard.groups
        self.bins, self.labels = bins, shard.labels.astype(np.uint8)
        self.picked, self.differences = (
            np.empty(len(self.labels) + 1, np.uint32),
            np.empty(len(self.labels), np.int64),
        )

    def apply(self, step: Begin | Reweigh, *, report: bool) -> Integers:
        if isinstance(step, Begin):
            return self._begin(step.held_out)
        changes = np.empty((len(self.weights), 2, len(self.columns), self.bins), np.int64)
        for fold, (feature, cut, factors) in enumerate(zip(*step, strict=True)):
            weights = self.weights[fold]
            count = _reweigh(
                self.columns[feature], self.labels, cut, factors, weights, self.picked, self.differences
            )
            if report:
                changes[fold] = self._histogram(self.picked[:count], self.differences)
        return changes

    def _begin(self, held_out: Sequence[Collection[int]]) -> Integers:
        self.weights = np.full((len(held_out), len(self.labels)), INITIAL_WEIGHT, np.int64)
        equal = self.weights[0].copy()
        histograms = np.repeat(
            self._histogram(np.arange(len(equal), dtype=np.uint32), equal)[None], len(held_out), 0
        )
        for fold, groups in enumerate(held_out):
            absent = np.flatnonzero(np.isin(self.groups, list(groups))).astype(np.uint32)
            self.weights[fold, absent] = 0
            histograms[fold] -= self._histogram(absent, equal)
        return histograms

    def _histogram(self, picked: NDArray[np.uint32], weights: Integers) -> Integers:
        histogram = empty_histogram(self.words, 2, self.bins)
        accumulate(self.words, picked, weights, self.labels, histogram)
        return histogram[:, : len(self.columns)]


@kernel
def _reweigh(
    column: Bytes,
    labels: Bytes,
    cut: int,
    factors: Reals,
    weights: Integers,
    picked: NDArray[np.uint32],
    differences: Integers,
) -> np.int64:
    """Rescale the weights whose factor is not 1. Note which they are and how they changed, and count them."""
    by_cell = factors.ravel()
    touched = np.uint8(0)
    for cell in range(4):
        touched |= np.uint8((by_cell[cell] != 1) << cell)
    cells, count = np.empty(BLOCK_SAMPLES, np.uint8), np.uint64(0)
    for start in range(0, len(column), BLOCK_SAMPLES):
        bins, classes, first = column[start : start + BLOCK_SAMPLES], labels[start:], count
        for i in range(bins.size):
            cells[i] = 2 * classes[i] + (bins[i] > np.uint8(cut))
        for i in range(bins.size):
            picked[count] = start + i
            count += np.uint64((touched >> cells[i]) & 1)
        for j in range(first, count):
            old = weights[picked[j]]
            weights[picked[j]] = np.int64(np.rint(old * by_cell[cells[picked[j] - np.uint32(start)]]))
            differences[j] = weights[picked[j]] - old
    return np.int64(count)


def most_accurate_thresholds(
    samples: BinnedSamples, models: Sequence[Stumps], held_out: Sequence[Collection[int]]
) -> list[float]:
    """For each fold, the threshold on the margin that is right most often on its training samples."""
    binned = []
    for model in models:
        cuts = (samples.edges[model.features] < model.cuts[:, None]).sum(axis=1)
        binned.append(Stumps(model.features, cuts.astype(np.float32), model.votes))
    leads = samples.executor.add_up(_negative_lead_by_margin, samples.shards, binned, held_out).total
    tops = (np.cumsum(leads, axis=1).argmax(axis=1) + 1) / MARGIN_BINS
    return [float((2 * top - 1) * np.abs(model.votes).sum()) for top, model in zip(tops, models, strict=True)]


def _negative_lead_by_margin(
    shard: Shard, models: Sequence[Stumps], held_out: Sequence[Collection[int]]
) -> Reals:
    """(fold, margin bin): how many more training samples are of class 0 than of class 1."""
    leads = []
    for model, groups in zip(models, held_out, strict=True):
        share = (model.margin(shard.columns) / (np.abs(model.votes).sum() or 1) + 1) / 2
        bins = (share * MARGIN_BINS).astype(np.intp).clip(0, MARGIN_BINS - 1)
        signs = (1.0 - 2 * shard.labels) * np.isin(shard.groups, list(groups), invert=True)
        leads.append(np.bincount(bins, signs, MARGIN_BINS))
    return np.array(leads)
