"""How well stumps do on a subset of the features, by cross-validation in one task."""

from collections.abc import Collection, Sequence

import numpy as np

from fabc_dask.boosting.adaboost import fit_adaboost
from fabc_dask.boosting.binning import Floats
from fabc_dask.boosting.executor import SerialExecutor
from fabc_dask.boosting.shards import BinnedSamples, Shard

BINS = 256


def out_of_fold_margins(
    shard: Shard, features: Sequence[int], held_out: Sequence[Collection[int]], rounds: int
) -> Floats:
    """Each sample's margin, under a model of `features` alone that did not train on the sample's fold."""
    narrow = Shard(shard.columns[list(features)], shard.labels, shard.priors, shard.groups)
    # With the bins' own numbers for edges, the stumps apply to the binned samples.
    edges = np.tile(np.arange(BINS - 1, dtype=np.float32), (len(features), 1))
    models = fit_adaboost(BinnedSamples(SerialExecutor(), [narrow], edges), held_out, rounds=rounds)
    margins = np.zeros(len(shard.labels), np.float32)
    for model, groups in zip(models, held_out, strict=True):
        absent = np.isin(shard.groups, list(groups))
        margins[absent] = model.margin(narrow.columns[:, absent])
    return margins
