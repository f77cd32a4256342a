"""Adapt the network to a camera: boost trees on its feature stack, starting from its log-odds."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from fabc_dask.boosting.executor import Executor, Handle
from fabc_dask.boosting.logistic import fit_trees
from fabc_dask.boosting.shards import Samples, bin_samples, shard_bytes
from fabc_dask.boosting.trees import Trees
from fabc_dask.methods.cascade.training import best_threshold
from fabc_dask.methods.protocol import Training
from fabc_dask.methods.sampling import InProportion

if TYPE_CHECKING:
    from fabc_dask.methods.unet.method import Unet, UnetParameters


BINS, RIDGE = 64, 200.0


def adapt[Fitted: "Unet"](method: Fitted, training: Training) -> Iterator[Fitted]:
    """`method` with trees, for each fold. The network is fixed, so the folds share their samples."""
    parameters, executor, features = method.parameters, training.executor, len(method.feature_names)
    executor.expect(alone=4 * parameters.samples * features + shard_bytes(parameters.samples, features))
    drawn = training.sample(method, InProportion(parameters.samples, training.images_per_fold))
    parts = [executor.submit(_with_priors, part) for part in drawn]

    def fit_fold(fold: Training) -> Fitted:
        fitted = copy.copy(method)
        with fold.progress("Boosting", None):
            fitted.trees = fold.executor.drive(
                partial(_boost, parameters), [parts[i] for i in fold.positions]
            )
        fitted.threshold = parameters.threshold or 0.0
        if parameters.threshold is None:
            fitted.threshold = best_threshold(fold, fitted)
        return fitted

    return training.by_fold(fit_fold)


def _boost(parameters: UnetParameters, executor: Executor, parts: Sequence[Handle]) -> Trees:
    return fit_trees(
        bin_samples(executor, parts, BINS),
        trees=parameters.trees,
        depth=parameters.depth,
        learning_rate=parameters.learning_rate,
        ridge=RIDGE,
    )


def _with_priors(samples: Samples) -> Samples:
    return samples._replace(priors=samples.values[:, 0].copy())
