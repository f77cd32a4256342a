"""Boosting's executor, on a Dask cluster."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from distributed import Client, Future


class DaskExecutor:
    """Every value is the result of a task, so Dask computes it again if its worker is lost."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        return self._client.submit(function, *args, pure=False)

    def merge(self, function: Callable[[list[Any]], Any], parts: Sequence[Future]) -> list[Future]:
        """One share for each worker thread. The worker is a preference, not a condition."""
        threads = self._client.nthreads()
        places = [
            worker
            for turn in range(max(threads.values(), default=0))
            for worker in threads
            if turn < threads[worker]
        ]
        bounds = np.linspace(0, len(parts), min(len(parts), len(places) or 1) + 1).round().astype(int)
        return [
            self._client.submit(
                function,
                list(parts[start:stop]),
                pure=False,
                workers=place,
                allow_other_workers=place is not None,
            )
            for (start, stop), place in zip(itertools.pairwise(bounds), places or [None], strict=False)
        ]

    def run(self, function: Callable[..., Any], shards: Sequence[Future], *args: Any) -> list[Any]:
        # In a partial, so that Dask does not search the arguments for futures.
        call = partial(_call_on_shard, function, args)
        return self.gather(
            self._client.map(
                call, shards, pure=False, key=function.__name__.strip("_") + "-" + uuid.uuid4().hex
            )
        )

    def gather(self, handles: Sequence[Future]) -> list[Any]:
        return list(self._client.gather(list(handles)))


def _call_on_shard(function: Callable[..., Any], args: tuple[Any, ...], shard: Any) -> Any:
    return function(shard, *args)
