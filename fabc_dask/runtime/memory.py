"""Stop a job whose workers have too little memory, and say how much they need."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fabc_dask.errors import FabcError

if TYPE_CHECKING:
    from distributed import Client

# A worker's libraries, an image and a tile of its features.
BASE_BYTES = 450e6
# Past this share of its limit, a worker starts to move its data to disk.
USABLE_SHARE = 0.7
LOOK_SECONDS, STUCK_SECONDS = 2, 10


class MemoryWatch:
    """`shared` and `alone` are the most bytes that the work expects: over all the workers, and on one."""

    def __init__(self, client: Client) -> None:
        self._client, self.shared, self.alone = client, 0, 0
        self._looked, self._stuck_since, self._limits = time.monotonic(), math.inf, list[int]()

    def check(self) -> None:
        """Raise if workers stay paused while nothing runs, for nothing will then free their memory."""
        if (now := time.monotonic()) - self._looked < LOOK_SECONDS:
            return
        workers, self._looked = self._workers(), now
        paused = any(worker["status"] == "paused" for worker in workers)
        busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers)
        self._stuck_since = min(self._stuck_since, now) if paused and not busy else math.inf
        if now - self._stuck_since > STUCK_SECONDS:
            raise MemoryError("the workers are paused")

    def advice(self) -> str:
        self._workers()
        count, limit = max(1, len(self._limits)), min(self._limits, default=0)
        needed = max((BASE_BYTES + self.shared / count + self.alone) / USABLE_SHARE, 1.5 * limit)
        has = f", not {limit / 1e9:.2f} GB" if limit else ""
        return f"this job needs about {math.ceil(needed / 1e8) / 10} GB for each of {count} workers{has}"

    def _workers(self) -> list[dict[str, Any]]:
        workers = list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        if len(workers) >= len(self._limits):  # One that was killed is not back yet.
            self._limits = [worker["memory_limit"] or 0 for worker in workers]
        return workers


@contextmanager
def watch_memory(client: Client) -> Iterator[MemoryWatch]:
    from distributed import KilledWorker

    watch = MemoryWatch(client)
    try:
        yield watch
    except (KilledWorker, MemoryError) as error:
        cause = (
            "ran out of memory" if isinstance(error, MemoryError) else "keep dying, likely for lack of memory"
        )
        raise FabcError(
            f"the workers {cause}: {watch.advice()}. Give them more, or draw fewer samples"
        ) from None
