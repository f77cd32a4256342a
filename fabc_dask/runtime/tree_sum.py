"""Ask the workers that hold shards for a round's answers directly, which is much quicker than tasks.

These functions run on the workers' event loops, through `Client.run`.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cloudpickle

from fabc_dask.boosting.executor import Sum

if TYPE_CHECKING:
    from distributed import Worker

BRANCHES = 4

Call = Callable[[Any], Any]
# Workers' addresses, each with the keys of its shards.
Holders = list[tuple[str, list[str]]]


def shard_keys(name: str, count: int) -> list[str]:
    """Numbered, so that a request names them all in a few bytes."""
    return [f"{name}-{number}" for number in range(count)]


async def answer(call: Call, keys: list[str], dask_worker: Worker) -> dict[str, Any]:
    """Run `call` on those of the shards that this worker holds, in its own thread pool."""
    loop, held = asyncio.get_running_loop(), [key for key in keys if key in dask_worker.data]
    calls = [loop.run_in_executor(dask_worker.executor, call, dask_worker.data[key]) for key in held]
    return dict(zip(held, await asyncio.gather(*calls), strict=True))


async def sum_from_root(call: Call, name: str, count: int, dask_worker: Worker) -> Sum:
    """The sum over a tree of the workers that now hold the shards. Those not heard from count as silent."""
    keys, holders = shard_keys(name, count), defaultdict[str, list[str]](list)
    places = await dask_worker.scheduler.who_has(keys=keys)
    for key in keys:
        holders[min(places.get(key) or [dask_worker.address])].append(key)
    own = holders.pop(dask_worker.address, [])
    return await _sum_subtree(call, [(dask_worker.address, own), *holders.items()], dask_worker)


async def _sum_subtree(call: Call, holders: Holders, dask_worker: Worker) -> Sum:
    """This worker is the first of `holders`."""

    async def ask(branch: Holders) -> Sum:
        request = {"function": _sum_subtree, "args": (call, branch), "kwargs": {}}
        try:
            peer = dask_worker.rpc(branch[0][0])
            return (await peer.run(**{part: cloudpickle.dumps(each) for part, each in request.items()}))[
                "result"
            ]
        except Exception:  # The client asks these again, and then sees any real error.
            return Sum(0, tuple(key for _, keys in branch for key in keys))

    (_, keys), *others = holders
    branches = asyncio.gather(*(ask(others[i::BRANCHES]) for i in range(min(BRANCHES, len(others)))))
    answers = await answer(call, keys, dask_worker)
    sums = [Sum.of((key, answers.get(key)) for key in keys), *await branches]
    return Sum(sum(each.total for each in sums), tuple(key for each in sums for key in each.silent))
