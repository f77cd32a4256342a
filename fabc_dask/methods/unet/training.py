"""Adapt the network to a camera: boost trees on its feature stack, starting from its log-odds."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from fabc_dask.boosting.logistic import fit_trees
from fabc_dask.boosting.shards import Samples, bin_samples
from fabc_dask.methods.cascade.training import best_threshold
from fabc_dask.methods.protocol import Training
from fabc_dask.methods.sampling import InProportion

if TYPE_CHECKING:
    from fabc_dask.methods.unet.method import Unet

Fitted = TypeVar("Fitted", bound="Unet")

BINS, RIDGE = 64, 200.0


def adapt(method: Fitted, training: Training) -> Iterator[Fitted]:
    """`method` with trees, for each fold. The network is fixed, so the folds share their samples."""
    parameters, executor = method.parameters, training.executor
    drawn = training.sample(method, InProportion(parameters.samples, training.images_per_fold))
    parts = [executor.submit(_with_priors, part) for part in drawn]
    for held_out in map(set, training.held_out):
        positions = [position for position in range(training.image_count) if position not in held_out]
        fitted = copy.copy(method)
        with training.progress("Boosting", parameters.trees) as advance:
            fitted.trees = fit_trees(
                bin_samples(executor, [parts[position] for position in positions], BINS),
                trees=parameters.trees,
                depth=parameters.depth,
                learning_rate=parameters.learning_rate,
                ridge=RIDGE,
                on_tree=advance,
            )
        fitted.threshold = parameters.threshold or 0.0
        if parameters.threshold is None:
            fitted.threshold = best_threshold(training, positions, fitted)
        yield fitted


def _with_priors(samples: Samples) -> Samples:
    return samples._replace(priors=samples.values[:, 0].copy())
