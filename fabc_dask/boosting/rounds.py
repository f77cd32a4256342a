"""Rounds of boosting: a step goes out to every shard, and a histogram comes back.

A shard's state follows from its samples and the steps so far. So a shard that was lost and recomputed, or
that is asked for the same round twice, replays them and gives the same answer.
"""

import operator
import uuid
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

from fabc_dask.boosting.histogram import Integers
from fabc_dask.boosting.shards import BinnedSamples, Shard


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

    def advance(self, step: Any) -> Integers:
        """Apply `step` to every shard, and sum their histograms."""
        self._steps.append(step)
        executor, shards = self._samples.executor, self._samples.shards
        done = len(self._steps) - 1
        reports = executor.run(_continue, shards, self._run, done, step) if done else [None] * len(shards)
        if behind := [shard for shard, report in zip(shards, reports, strict=True) if report is None]:
            reports += executor.run(_replay, behind, self._run, self._start, self._steps)
        return reduce(operator.add, (report for report in reports if report is not None))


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
