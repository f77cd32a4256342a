"""Feed a cluster with batches of rows, and find the row that kills its workers."""

import json
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, suppress

from distributed import Client, Future, KilledWorker

from fabc_dask.runtime.batch.backlog import Backlog
from fabc_dask.runtime.batch.worker import Assignment, blame, dismiss_children, run_batch
from fabc_dask.runtime.bounded import Window
from fabc_dask.runtime.executor import send
from fabc_dask.store.ledger import Row

BATCH_SECONDS = 2.0
LARGEST_BATCH = 256
LAST_BATCHES_PER_THREAD = 3
BATCHES_PER_SECOND = 50  # On a large cluster batches grow, so that the scheduler sees no more than this.
DEATHS_TO_BLAME = 3


class Dispatcher:
    """`before_sending` is called with rows in hand, and `idle` while nothing finishes."""

    def __init__(
        self,
        client: Client,
        assignment: Assignment,
        before_sending: Callable[[], None],
        idle: Callable[[], None],
    ) -> None:
        self._client, self._assignment, self._before_sending = client, assignment, before_sending
        self._window = Window(client, idle=idle)
        self._shared = send(client, assignment)
        self._seconds_per_image = BATCH_SECONDS
        self._deaths = 0

    def run(self, backlog: Backlog) -> Iterator[list[Row]]:
        """Yield the rows as they are finished."""
        self._seconds_per_image = BATCH_SECONDS
        suspects = yield from self._run(self._batches(backlog))
        # Workers died under these. Most were bystanders, and will finish one by one.
        suspects = yield from self._run([line] for line in suspects)
        for line in suspects:
            yield from self._try_alone(line)

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError, CancelledError):
                self._client.cancel([self._shared])
                self._client.run(dismiss_children, self._assignment.token, on_error="ignore")

    def _batches(self, backlog: Backlog) -> Iterator[list[str]]:
        while True:
            threads, drawn = self._window.threads, backlog.drawn
            seconds = max(BATCH_SECONDS, threads / BATCHES_PER_SECOND)
            # Batches shrink towards the end, so that all workers finish together.
            last = len(backlog) / (LAST_BATCHES_PER_THREAD * threads)
            batch = backlog.take(max(1, int(min(seconds / self._seconds_per_image, last, LARGEST_BATCH))))
            if backlog.drawn > drawn:
                self._before_sending()
            if not batch:
                return
            yield batch

    def _run(self, batches: Iterable[list[str]]) -> Generator[list[Row], None, list[str]]:
        """Yield finished rows. Return the rows that Dask gave up on, because their workers kept dying."""

        def submit(batch: list[str]) -> Future:
            return self._client.submit(run_batch, "\n".join(batch).encode(), self._shared, pure=False)

        suspects = []
        with closing(self._window.map(submit, batches)) as finished:
            for batch, future in finished:
                try:
                    rows, seconds = self._window.result(future)
                except KilledWorker as error:
                    self._deaths += error.allowed_failures + 1
                    suspects += batch
                else:
                    self._seconds_per_image += (seconds / len(rows) - self._seconds_per_image) / 2
                    yield rows
        return suspects

    def _try_alone(self, line: str) -> Iterator[list[Row]]:
        """Blame an image only when workers keep dying while they have nothing else of this job."""
        self._deaths = 0
        while self._deaths < DEATHS_TO_BLAME:
            if not (yield from self._run([[line]])):
                return
        error = f"{self._deaths} workers in a row died while working on it alone"
        yield [blame(json.loads(line), self._assignment.claim, pickle.loads(self._assignment.perform), error)]
