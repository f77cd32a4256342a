"""Rounds of boosting: a step goes out to every shard, and a histogram comes back.

A shard's state follows from its samples and the steps so far. So a shard that was lost and recomputed, or
that is asked for the same round twice, replays them and gives the same answer.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from fabc_dask.boosting.executor import Sum
from fabc_dask.boosting.histogram import Integers
from fabc_dask.boosting.shards import BinnedSamples, Shard

MOST_REPLAYS_IN_A_ROW = 12


class State(Protocol):
    """What a learner keeps beside a shard's samples."""

    def apply(self, step: Any, *, report: bool) -> Integers | None:
        """Take one step, and if asked, return its histogram."""


class Rounds:
    """One run of a learner, whose state on each shard begins as `start(shard)`."""

    def __init__(self, samples: BinnedSamples, start: Callable[[Shard], State]) -> None:
        self._samples, self._start = samples, start
        self._run = uuid.uuid4().hex
        self._steps: list[Any] = []
        self._replays: dict[int, int] = {}

    def advance(self, step: Any) -> Integers:
        """Apply `step` to every shard, and sum their histograms."""
        self._steps.append(step)
        executor, shards = self._samples.executor, self._samples.shards
        done = len(self._steps) - 1
        nothing = Sum(silent=tuple(shards))
        total, behind = executor.add_up(_continue, shards, self._run, done, step) if done else nothing
        # A worker that is short of memory drops its shard's state in every round, each slower than the last.
        self._replays = {id(shard): self._replays.get(id(shard), 0) + 1 for shard in behind}
        if max(self._replays.values(), default=0) > MOST_REPLAYS_IN_A_ROW:
            raise MemoryError("a shard does not stay in memory")
        if behind:
            return total + executor.add_up(_replay, behind, self._run, self._start, self._steps).total
        return total


def _continue(shard: Shard, run: str, done: int, step: Any) -> Integers | None:
    """The step's histogram, or None if the shard is not where the last round left it."""
    with shard.lock:
        if shard.position != (run, done):
            return None
        shard.position = None
        histogram = shard.state.apply(step, report=True)
        shard.position = (run, done + 1)
        return histogram


def _replay(shard: Shard, run: str, start: Callable[[Shard], State], steps: Sequence[Any]) -> Integers | None:
    with shard.lock:
        shard.position = shard.state = None
        shard.state = start(shard)
        for step in steps[:-1]:
            shard.state.apply(step, report=False)
        histogram = shard.state.apply(steps[-1], report=True)
        shard.position = (run, len(steps))
        return histogram
