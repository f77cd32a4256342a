"""Boosting's executor, on a Dask cluster."""

from __future__ import annotations

import itertools
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fabc_dask.boosting.executor import SerialExecutor, Sum
from fabc_dask.runtime.bounded import Window
from fabc_dask.runtime.memory import MemoryWatch
from fabc_dask.runtime.tree_sum import answer, shard_keys, sum_from_root

if TYPE_CHECKING:
    from distributed import Client, Future

# Up to this many shards, one hop to the client is quicker than a tree.
MOST_SHARDS_WITHOUT_TREE = 8


def new_key(name: str) -> str:
    return f"{name.lower()}-{uuid.uuid4().hex}"


def send(client: Client, value: Any) -> Future:
    """Put a value on the cluster once. As a task's result, unlike scattered data, it outlives any worker."""
    return client.submit(lambda: value, key=new_key("sent"))


def finished[Item](
    ended: Iterable[tuple[Item, Future]], advance: Callable[[int], object] = bool
) -> Iterator[tuple[Item, Future]]:
    """Raise a task's error, but leave its result on the worker."""
    for item, future in ended:
        if future.status in ("error", "cancelled"):
            future.result()
        yield item, future
        advance(1)


@dataclass
class DaskExecutor:
    """Every value is the result of a task, so Dask computes it again if its worker is lost.

    Waiting ends when `stop` is set. With `alone`, a fold learns in one task.
    """

    client: Client
    memory: MemoryWatch
    stop: threading.Event = field(default_factory=threading.Event)
    alone: bool = False

    def for_fold(self, stop: threading.Event, *, alone: bool) -> DaskExecutor:
        return replace(self, stop=stop, alone=alone)

    def window(self, advance: Callable[[int], object] = bool) -> Window:
        def idle() -> None:
            self._check_stop()
            advance(0)
            self.memory.check()

        self._check_stop()
        return Window(self.client, idle=idle)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        return self.client.submit(function, *args, pure=False)

    def merge(self, function: Callable[[list[Any]], Any], parts: Sequence[Future]) -> list[Future]:
        """One share for each worker thread. The worker is a preference, not a condition."""
        threads = self.client.nthreads()
        places = [
            worker
            for turn in range(max(threads.values(), default=0))
            for worker in threads
            if turn < threads[worker]
        ]
        keys = shard_keys(new_key("shard"), min(len(parts), len(places) or 1))
        bounds = itertools.pairwise(len(parts) * share // len(keys) for share in range(len(keys) + 1))
        return [
            self.client.submit(
                function, list(parts[start:stop]), key=key, workers=place, allow_other_workers=bool(place)
            )
            for key, (start, stop), place in zip(keys, bounds, places or [None], strict=False)
        ]

    def add_up(self, function: Callable[..., Any], shards: Sequence[Future], *args: Any) -> Sum:
        """Many shards are summed in a tree of workers. The few that it misses are asked from here.

        A shard that nobody answers for gets a task, for which Dask waits for it or computes it again.
        """
        self._wait([shard for shard in shards if shard.status != "finished"])
        # In a partial, so that Dask does not search the arguments for futures.
        call, by_key = partial(_call_on_shard, function, args), {str(shard.key): shard for shard in shards}
        total, keys = self._sum_in_tree(call, by_key)
        replies = self.client.run(answer, call, list(keys), on_error="ignore") if keys else {}
        results = {key: result for reply in replies.values() for key, result in reply.items()}
        tasks = {key: self.submit(call, by_key[key]) for key in keys if key not in results}
        results.update(zip(tasks, self.gather(list(tasks.values())), strict=True))
        rest = Sum.of((by_key[key], results[key]) for key in keys)
        return rest if len(keys) == len(shards) else Sum(total + rest.total, rest.silent)

    def drive(self, function: Callable[..., Any], parts: Sequence[Future]) -> Any:
        if not self.alone:
            return function(self, parts)
        # Ahead of other folds' sampling, which then fills the gaps around these long tasks.
        task = self.client.submit(function, SerialExecutor(), list(parts), key=new_key("learn"), priority=1)
        return self.gather([task])[0]

    def expect(self, *, shared: int = 0, alone: int = 0) -> None:
        self.memory.shared, self.memory.alone = max(self.memory.shared, shared), max(self.memory.alone, alone)

    def gather(self, handles: Sequence[Future]) -> list[Any]:
        self._wait(handles)
        return [self.window().result(handle) for handle in handles]

    def _sum_in_tree(self, call: Callable[[Any], Any], shards: dict[str, Future]) -> Sum:
        keys = list(shards)
        name = keys[0].rpartition("-")[0]
        if len(keys) > MOST_SHARDS_WITHOUT_TREE and keys == shard_keys(name, len(keys)):
            root = list(self.client.who_has([shards[keys[0]]])[keys[0]])[:1]
            request = (sum_from_root, call, name, len(keys))
            if sums := root and self.client.run(*request, workers=root, on_error="ignore"):
                return sums[root[0]]
        return Sum(0, tuple(keys))

    def _wait(self, futures: Sequence[Future]) -> None:
        window = self.window()
        for _ in finished(window.map(lambda future: future, futures)) if futures else ():
            pass

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise CancelledError


def _call_on_shard(function: Callable[..., Any], args: tuple[Any, ...], shard: Any) -> Any:
    return function(shard, *args)
