"""Binned samples, which stay on the workers."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Bytes, Floats, bin_values, find_edges
from fabc_dask.boosting.executor import Executor, Handle
from fabc_dask.boosting.histogram import Words, pack

# Each takes 8 bytes a sample.
FOLDS_AT_ONCE = 64


def shard_bytes(samples: int, features: int, folds: int = 1) -> int:
    """The bins twice over, the labels, priors and groups, and a learner's weights and scratch space."""
    return samples * (features + 8 * -(-features // 8) + 12 + 13 + 8 * min(folds, FOLDS_AT_ONCE))


class Samples(NamedTuple):
    """The training samples of one group, which a fold holds out whole.

    `values` is (sample, feature). `labels` are boolean, or for trees anything from 0 to 1. `unlabelled` is a
    further draw that no label has influenced; the bin edges come from it, so that folds can share them.
    Trees start from the log-odds in `priors`, or from zero.
    """

    values: Floats
    labels: np.ndarray
    unlabelled: Floats
    priors: Floats | None = None


class Shard:
    """One worker's (feature, sample) bins, and the state that the rounds so far have left there."""

    def __init__(
        self, columns: Bytes, labels: np.ndarray, priors: Floats, groups: NDArray[np.int32], folds: int = 1
    ) -> None:
        self.columns, self.labels, self.priors, self.groups = columns, labels, priors, groups
        self.folds = folds
        self.lock = threading.Lock()
        self.state: Any = None
        self.position: tuple[str, int] | None = None

    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.columns, self.labels, self.priors, self.groups

    def __reduce__(self) -> tuple[Any, ...]:
        # The state is left behind: replaying the rounds rebuilds it.
        return Shard, (*self.arrays(), self.folds)

    def __sizeof__(self) -> int:
        # Dask asks once, before any round, so this counts what the rounds will add.
        return shard_bytes(len(self.labels), len(self.columns), self.folds)

    @cached_property
    def words(self) -> Words:
        return pack(self.columns)


@dataclass(frozen=True)
class BinnedSamples:
    """Shards on the workers, and the (feature, bins - 1) edges of their bins."""

    executor: Executor
    shards: Sequence[Handle]
    edges: Floats


def bin_samples(
    executor: Executor, samples: Sequence[Handle], bins: int = 256, folds: int = 1
) -> BinnedSamples:
    """Bin each group's `Samples`, and merge them to one shard a worker. A group is known by its position.

    `folds` are to be boosted together on the shards.
    """
    edges = executor.submit(
        find_edges, [executor.submit(attrgetter("unlabelled"), part) for part in samples], bins
    )
    binned = [executor.submit(_bin_group, part, edges, group) for group, part in enumerate(samples)]
    return BinnedSamples(executor, executor.merge(partial(_join, folds), binned), executor.gather([edges])[0])


def _bin_group(samples: Samples, edges: Floats, group: int) -> Shard:
    count = len(samples.labels)
    priors = np.zeros(count, np.float32) if samples.priors is None else samples.priors
    return Shard(bin_values(samples.values, edges), samples.labels, priors, np.full(count, group, np.int32))


def _join(folds: int, shards: list[Shard]) -> Shard:
    columns, labels, priors, groups = (
        np.concatenate(field, axis=-1) for field in zip(*map(Shard.arrays, shards), strict=True)
    )
    return Shard(columns, labels, priors, groups, folds)
