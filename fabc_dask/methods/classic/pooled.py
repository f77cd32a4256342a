"""Fit a learner that needs all of a fold's samples in one place. Each fold is one task on the cluster."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fabc_dask.boosting.executor import Handle
from fabc_dask.boosting.shards import Samples
from fabc_dask.errors import FabcError
from fabc_dask.methods.protocol import Floats, Mask, Method, Training
from fabc_dask.methods.sampling import InProportion

MAX_SAMPLES = 10_000_000

# From (sample, feature) values and their labels to JSON data.
Learner = Callable[[Floats, Mask], Any]


def draw(training: Training, method: Method, samples: int) -> list[Handle]:
    """About `samples` for each fold, of the features of `method`."""
    # The samples as they are drawn, joined, and in a learner's doubles.
    training.executor.expect(alone=samples * len(method.feature_names) * (4 + 4 + 16))
    return training.sample(method, InProportion(samples, training.images_per_fold))


def start_folds(training: Training, drawn: Sequence[Handle], learner: Learner) -> list[Handle]:
    """What `learner` makes of each fold's share of `drawn`."""
    return [
        training.executor.submit(_learn, learner, [part for i, part in enumerate(drawn) if i not in absent])
        for absent in map(set, training.held_out)
    ]


def _learn(learner: Learner, parts: Sequence[Samples]) -> Any:
    labels = np.concatenate([part.labels for part in parts])
    if labels.all() or not labels.any():
        raise FabcError("the training samples need both vessels and background")
    return learner(np.concatenate([part.values for part in parts]), labels)


def most_accurate_threshold(scores: Floats, labels: Mask) -> float:
    """The value above which calling a sample vessel is right most often."""
    values, places = np.unique(scores, return_inverse=True)
    return float(values[np.bincount(places, 1.0 - 2 * labels).cumsum().argmax()])
