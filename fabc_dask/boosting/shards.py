"""Binned samples, which stay on the workers."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import BLOCK_ROWS, Bytes, Floats, bin_values, find_edges
from fabc_dask.boosting.executor import Executor, Handle


class Samples(NamedTuple):
    """The training samples of one group, which a fold holds out whole.

    `values` is (sample, feature). `unlabelled` is a further draw that no label has influenced; the bin
    edges come from it, so that folds can share them.
    """

    values: Floats
    labels: NDArray[np.bool_]
    unlabelled: Floats


class Shard:
    """One worker's binned samples, and the state that the rounds so far have left there."""

    def __init__(self, rows: Bytes, labels: Bytes, groups: NDArray[np.int32]) -> None:
        self.rows, self.labels, self.groups = rows, labels, groups
        self.lock = threading.Lock()
        self.state: Any = None
        self.position: tuple[str, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The state is left behind: replaying the rounds rebuilds it.
        return Shard, (self.rows, self.labels, self.groups)

    def __sizeof__(self) -> int:
        return 2 * self.rows.nbytes + self.labels.nbytes + self.groups.nbytes

    @cached_property
    def columns(self) -> Bytes:
        """The bins again, as (feature, sample)."""
        columns = np.empty(self.rows.shape[::-1], np.uint8)
        for start in range(0, len(self.rows), 8 * BLOCK_ROWS):
            columns[:, start : start + 8 * BLOCK_ROWS] = self.rows[start : start + 8 * BLOCK_ROWS].T
        return columns


@dataclass(frozen=True)
class BinnedSamples:
    """Shards on the workers, and the (feature, 255) edges of their bins."""

    executor: Executor
    shards: Sequence[Handle]
    edges: Floats


def bin_samples(executor: Executor, samples: Sequence[Handle]) -> BinnedSamples:
    """Bin each group's `Samples`, and merge them to one shard a worker. A group is known by its position."""
    edges = executor.submit(find_edges, [executor.submit(attrgetter("unlabelled"), part) for part in samples])
    binned = [executor.submit(_bin_group, part, edges, group) for group, part in enumerate(samples)]
    return BinnedSamples(executor, executor.merge(_join, binned), executor.gather([edges])[0])


def _bin_group(samples: Samples, edges: Floats, group: int) -> Shard:
    groups = np.full(len(samples.labels), group, np.int32)
    return Shard(bin_values(samples.values, edges), samples.labels.astype(np.uint8), groups)


def _join(shards: list[Shard]) -> Shard:
    fields = zip(*((shard.rows, shard.labels, shard.groups) for shard in shards), strict=True)
    return Shard(*(np.concatenate(field) for field in fields))
