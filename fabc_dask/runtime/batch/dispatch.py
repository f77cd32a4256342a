"""Feed a cluster with batches of rows, through a bounded window of futures."""

from __future__ import annotations

import json
import pickle
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker

from fabc_dask.runtime.batch.worker import Assignment, blame, dismiss_children, run_batch
from fabc_dask.runtime.executor import send
from fabc_dask.store.ledger import Row

TICK_SECONDS = 0.5
BATCH_SECONDS = 2.0
LARGEST_BATCH = 256
BATCHES_PER_THREAD = 3
BATCHES_PER_SECOND = 50  # On a large cluster batches grow, so that the scheduler sees no more than this.
DEATHS_TO_BLAME = 3


def run_on_cluster(client: Client, assignment: Assignment, lines: deque[bytes]) -> Iterator[list[Row]]:
    """Yield finished rows, and every so often none, so that the caller can attend to other things."""
    window = _Window(client, assignment)
    try:
        suspects = yield from window.run(lines)
        # Workers died under these. Most were bystanders, and will finish one by one.
        suspects = yield from window.run(suspects, largest_batch=1)
        for line in suspects:
            yield from window.try_alone(line)
    finally:
        window.close()


class _Window:
    def __init__(self, client: Client, assignment: Assignment) -> None:
        self.client, self.assignment = client, assignment
        self.shared = send(client, assignment)
        self.running: dict[Future, list[bytes]] = {}
        self.finished: SimpleQueue[Future] = SimpleQueue()
        self.seconds_per_image = BATCH_SECONDS
        self.deaths = 0
        self._threads, self._counted = 0, -float("inf")

    def run(
        self, waiting: deque[bytes], largest_batch: int = LARGEST_BATCH
    ) -> Generator[list[Row], None, deque[bytes]]:
        """Yield finished rows. Return the rows that Dask gave up on, because their workers kept dying."""
        suspects: deque[bytes] = deque()
        while waiting or self.running:
            if self.client.status != "running":
                raise ConnectionError("the connection closed")
            self._top_up(waiting, largest_batch)
            try:
                future = self.finished.get(timeout=TICK_SECONDS)
            except Empty:
                yield []
                continue
            batch = self.running.pop(future)
            try:
                rows, seconds = future.result(timeout=TICK_SECONDS)
            except KilledWorker as error:
                self.deaths += error.allowed_failures + 1
                suspects.extend(batch)
            except TimeoutError:  # The result was lost with its worker, and is being made again.
                self._await(future, batch)
            else:
                self.seconds_per_image += (seconds / len(rows) - self.seconds_per_image) / 2
                yield rows
        return suspects

    def try_alone(self, line: bytes) -> Iterator[list[Row]]:
        """Blame an image only when workers keep dying while they have nothing else of this job."""
        self.deaths = 0
        while self.deaths < DEATHS_TO_BLAME:
            if not (yield from self.run(deque([line]))):
                return
        error = f"{self.deaths} workers in a row died while working on it alone"
        yield [blame(json.loads(line), self.assignment.claim, pickle.loads(self.assignment.perform), error)]

    def close(self) -> None:
        if self.client.status == "running":
            with suppress(OSError, CancelledError):
                self.client.cancel([self.shared, *self.running])
                self.client.run(dismiss_children, self.assignment.token, on_error="ignore")

    def _top_up(self, waiting: deque[bytes], largest_batch: int) -> None:
        if time.monotonic() - self._counted > 2:  # Workers join and leave.
            self._threads, self._counted = max(1, sum(self.client.nthreads().values())), time.monotonic()
        width = BATCHES_PER_THREAD * self._threads
        seconds = max(BATCH_SECONDS, self._threads / BATCHES_PER_SECOND)
        batches: list[list[bytes]] = []
        while waiting and len(self.running) + len(batches) < width:
            # Batches shrink towards the end, so that all workers finish together.
            size = min(seconds / self.seconds_per_image, len(waiting) / width, largest_batch)
            batches.append([waiting.popleft() for _ in range(max(1, int(size)))])
        if batches:
            futures = self.client.map(run_batch, batches, [self.shared] * len(batches), pure=False)
            for future, batch in zip(futures, batches, strict=True):
                self._await(future, batch)

    def _await(self, future: Future, batch: list[bytes]) -> None:
        self.running[future] = batch
        future.add_done_callback(self.finished.put)
