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
MOST_RESTARTS = 2


class MemoryWatch:
    """`shared` and `alone` are the most bytes that the work expects: over all the workers, and on one."""

    def __init__(self, client: Client) -> None:
        self._client, self.shared, self.alone = client, 0, 0
        self._stuck_since, self._restarts = math.inf, 0
        self._by_name: dict[Any, dict[str, Any]] = {}
        self._look()

    def check(self) -> None:
        """Raise if workers that are too small were restarted, or stay paused while nothing runs."""
        if (now := time.monotonic()) - self._looked < LOOK_SECONDS:
            return
        workers = self._look()
        paused = any(worker["status"] == "paused" for worker in workers)
        busy = any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers)
        self._stuck_since = min(self._stuck_since, now) if paused and not busy else math.inf
        too_small = 0 < self._limit < self._needed
        if now - self._stuck_since > STUCK_SECONDS or (too_small and self._restarts >= MOST_RESTARTS):
            raise MemoryError

    def advice(self) -> str:
        gigabytes = math.ceil(max(self._needed, 1.5 * self._limit) / 1e8) / 10
        has = f", not {self._limit / 1e9:.2f} GB" if self._limit else ""
        return f"this job needs about {gigabytes} GB for each of {len(self._by_name) or 1} workers{has}"

    @property
    def _needed(self) -> float:
        return (BASE_BYTES + self.shared / (len(self._by_name) or 1) + self.alone) / USABLE_SHARE

    @property
    def _limit(self) -> int:
        return min((worker["memory_limit"] or 0 for worker in self._by_name.values()), default=0)

    def _look(self) -> list[dict[str, Any]]:
        """A worker that its nanny has restarted has its old name and a new address."""
        workers, self._looked = self._client.scheduler_info(n_workers=-1)["workers"], time.monotonic()
        for address, worker in workers.items():
            self._restarts += self._by_name.get(worker["name"], {}).get("address", address) != address
            self._by_name[worker["name"]] = {**worker, "address": address}
        return list(workers.values())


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
