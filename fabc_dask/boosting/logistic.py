"""Newton boosting of oblivious trees under the logistic loss. A round grows one level.

A sample's gradient and curvature are rounded to integers and share one 64-bit word, so the histograms are
AdaBoost's, and the model does not depend on how the samples are shared out.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Bytes, Floats
from fabc_dask.boosting.histogram import Integers, Words, accumulate, empty_histogram
from fabc_dask.boosting.rounds import Rounds
from fabc_dask.boosting.shards import BinnedSamples, Shard
from fabc_dask.boosting.trees import Trees
from fabc_dask.jit import kernel

# Gradients are counted in units of 1 / UNIT, and their sums must fit 32 bits.
UNIT = 256
MAX_SAMPLES = 2**31 // UNIT - 1
LOW_HALF = 2**32 - 1
# A tree sees a sample with a smaller gradient only by chance, and then with that much more weight.
CERTAIN_GRADIENT = 0.5


class NewTree(NamedTuple):
    """Add the finished tree, whose cuts are bins, to the margins, and begin tree `number`."""

    number: int
    finished: Trees | None


class Split(NamedTuple):
    """Split every leaf, and report the children on one side: their siblings follow by subtraction."""

    feature: int
    cut: int
    side: int


def fit_trees(
    samples: BinnedSamples,
    *,
    trees: int,
    depth: int,
    learning_rate: float,
    ridge: float,
    on_tree: Callable[[int], None] = lambda trees: None,
) -> Trees:
    """Trees that correct the samples' priors. `ridge` is added to each leaf's summed curvature."""
    workers = Rounds(samples, partial(Margins, samples.edges.shape[1] + 1))
    features, cuts = np.empty((2, trees, depth), np.int64)
    leaves = np.empty((trees, 2**depth), np.float32)
    finished = None
    for tree in range(trees):
        histograms = workers.advance(NewTree(tree, finished))
        for level in range(depth):
            feature, cut = features[tree, level], cuts[tree, level] = _best_split(histograms, ridge * UNIT)
            sums = np.stack(
                [part.sum(axis=-1) for part in np.split(histograms[:, feature], [cut + 1], axis=-1)]
            )
            if level + 1 < depth:
                side = int((sums & LOW_HALF).sum(axis=1).argmin())
                reported = workers.advance(Split(int(feature), int(cut), side))
                histograms = np.concatenate([reported, histograms - reported][:: -1 if side else 1])
        leaves[tree] = (learning_rate * (sums >> 32) / ((sums & LOW_HALF) + ridge * UNIT)).ravel()
        finished = Trees(features[[tree]], cuts[[tree]].astype(np.float32), leaves[[tree]])
        on_tree(1)
    return Trees(features, samples.edges[features, cuts], leaves)


@kernel
def _best_split(histograms: Integers, ridge: float) -> tuple[int, int]:
    """The first feature and cut that, applied to every leaf, lower the loss most."""
    leaves, features, bins = histograms.shape
    gains, below = np.zeros((features, bins - 1)), np.empty(bins, np.int64)
    for leaf in range(leaves):
        for feature in range(features):
            total = 0
            for cut in range(bins):
                below[cut] = total = total + histograms[leaf, feature, cut]
            for cut in range(bins - 1):
                for side in (below[cut], total - below[cut]):
                    gains[feature, cut] += float(np.int32(side >> 32)) ** 2 / (
                        np.int32(side & LOW_HALF) + ridge
                    )
    return divmod(int(gains.argmax()), bins - 1)


class Margins:
    """The samples' log-odds on a shard, and their places in the tree that is growing."""

    def __init__(self, bins: int, shard: Shard) -> None:
        self.bins, self.words, self.columns = bins, shard.words, shard.columns
        self.labels, self.margins = shard.labels.astype(np.float32), shard.priors.copy()
        self.leaf_of = np.zeros(len(self.labels), np.uint8)

    def apply(self, step: NewTree | Split, *, report: bool) -> Integers | None:
        if isinstance(step, NewTree):
            if step.finished:
                step.finished.add_to(self.margins, self.columns)
            self.picked, self.gradients = _sample_gradients(
                self.margins, self.labels, self.words, step.number
            )
            self.leaf_of[:], self.leaves = 0, 1
            return self._histogram(self.picked, self.gradients) if report else None
        column = self.columns[step.feature]
        on_side = _on_side(self.picked, self.gradients, column, step.cut, step.side)
        histogram = self._histogram(*on_side) if report else None
        self.leaf_of += (column > step.cut) * np.uint8(self.leaves)
        self.leaves *= 2
        return histogram

    def _histogram(self, picked: NDArray[np.uint32], gradients: Integers) -> Integers:
        histogram = empty_histogram(self.words, self.leaves, self.bins)
        accumulate(self.words, picked, gradients, self.leaf_of, histogram)
        return histogram[:, : len(self.columns)]


@kernel
def _sample_gradients(
    margins: Floats, labels: Floats, words: Words, tree: int
) -> tuple[NDArray[np.uint32], Integers]:
    """The samples that a tree sees, and for each the negative gradient above the curvature in one word."""
    picked, packed, count = np.empty(len(labels), np.uint32), np.empty(len(labels), np.int64), 0
    one = np.float32(1)
    for i in range(len(labels)):
        probability = one / (one + math.exp(-margins[i]))
        gradient, curvature = labels[i] - probability, probability * (one - probability)
        chance = min(max(abs(gradient), curvature, 1e-9) / CERTAIN_GRADIENT, 1.0)
        # The lot is a hash of the sample's own bins, since its position depends on the workers.
        lot = (words[0, i] + words[-1, i] * np.uint64(3) + np.uint64(tree)) * np.uint64(0x9E3779B97F4A7C15)
        lot = (lot ^ (lot >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        scale = UNIT / chance
        picked[count] = i
        packed[count] = (np.int64(np.rint(gradient * scale)) << 32) + np.int64(np.rint(curvature * scale))
        count += int(np.uint32(lot >> np.uint64(32)) < chance * 2.0**32)
    return picked[:count], packed[:count]


@kernel
def _on_side(
    picked: NDArray[np.uint32], gradients: Integers, column: Bytes, cut: int, side: int
) -> tuple[NDArray[np.uint32], Integers]:
    kept, kept_gradients, count = np.empty_like(picked), np.empty_like(gradients), 0
    for j in range(len(picked)):
        kept[count], kept_gradients[count] = picked[j], gradients[j]
        count += (column[picked[j]] > cut) == side
    return kept[:count], kept_gradients[:count]
