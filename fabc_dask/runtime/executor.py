"""Boosting's executor, on a Dask cluster."""

from __future__ import annotations

import asyncio
import itertools
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client, Future, Worker


def send(client: Client, value: Any) -> Future:
    """Put a value on the cluster once. As a task's result, unlike scattered data, it outlives any worker."""
    return client.submit(lambda: value, key=f"sent-{uuid.uuid4().hex}")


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
        shares = min(len(parts), len(places) or 1)
        bounds = [len(parts) * share // shares for share in range(shares + 1)]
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
        """Workers that hold a shard are asked directly, which is much quicker than a task.

        A shard that nobody answers for gets a task, for which Dask waits for it or computes it again.
        """
        # In a partial, so that Dask does not search the arguments for futures.
        call = partial(_call_on_shard, function, args)
        results = {}
        if all(shard.status == "finished" for shard in shards):
            answers = self._client.run(_answer, call, [shard.key for shard in shards], on_error="ignore")
            results = {key: result for answer in answers.values() for key, result in answer.items()}
        tasks = {shard.key: self.submit(call, shard) for shard in shards if shard.key not in results}
        results.update(self._client.gather(tasks) if tasks else {})
        return [results[shard.key] for shard in shards]

    def gather(self, handles: Sequence[Future]) -> list[Any]:
        return list(self._client.gather(list(handles)))


def _call_on_shard(function: Callable[..., Any], args: tuple[Any, ...], shard: Any) -> Any:
    return function(shard, *args)


async def _answer(call: Callable[[Any], Any], keys: list[str], dask_worker: Worker) -> dict[str, Any]:
    """Run `call` on the shards that this worker holds, in its own thread pool."""
    loop, held = asyncio.get_running_loop(), [key for key in keys if key in dask_worker.data]
    calls = [loop.run_in_executor(dask_worker.executor, call, dask_worker.data[key]) for key in held]
    return dict(zip(held, await asyncio.gather(*calls), strict=True))
