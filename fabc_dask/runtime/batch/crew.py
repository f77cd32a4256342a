"""Whoever does a job's images: this process, its child, or a cluster that starts when it is first needed."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.runtime.batch.backlog import Backlog
from fabc_dask.runtime.batch.worker import Assignment, Task, dismiss_children, run_batch, run_in_this_process
from fabc_dask.runtime.bounded import Window
from fabc_dask.runtime.cluster import Cluster, connect, is_unspecified
from fabc_dask.runtime.progress import progress
from fabc_dask.store.layout import Layout
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Ledger, Row

if TYPE_CHECKING:
    from distributed import Client

SAVE_SECONDS = 2.0


class Crew(ExitStack):
    """Each image may take `timeout` seconds. Workers must be able to see `inputs`."""

    def __init__(
        self,
        task: Task,
        layout: Layout,
        ledger: Ledger,
        claim: Claim,
        inputs: Sequence[str],
        timeout: float,
        cluster: Cluster | None,
    ) -> None:
        super().__init__()
        self._work, self._ledger, self._claim = (task, layout, claim), ledger, claim
        self._task, self._inputs, self._timeout, self._cluster = task, inputs, timeout, cluster
        # A lone image is spared the start of a child, unless it may be the one that ended the last job.
        self._trusting = not ledger.count("status = 'pending'")
        self._saved = time.monotonic()

    def work(self, description: str, rows: Iterable[Row], record: Callable[[Row], None]) -> None:
        """Have each row done, and give it to `record`. The ledger is saved along the way."""
        backlog, done = Backlog(self._ledger.sql, rows), 0
        self._save()
        try:
            with closing(self._finished(backlog)) as batches:
                while done < backlog.drawn or not backlog.is_complete:
                    was_complete = backlog.is_complete
                    with progress(
                        description, backlog.drawn - done if was_complete else None
                    ) as self._advance:
                        for batch in batches:
                            for row in batch:
                                record(row)
                            done += len(batch)
                            self._advance(len(batch))
                            self._tick()
                            if backlog.is_complete != was_complete:
                                break  # Now the total is known.
        except BaseException:
            with suppress(FabcError):  # Keep what is finished, if the output still can.
                self._save()
            raise
        self._save()

    @cached_property
    def _assignment(self) -> Assignment:
        assignment = Assignment.of(*self._work, self._timeout)
        self.callback(dismiss_children, assignment.token)
        return assignment

    @cached_property
    def _client(self) -> Client:
        paths = [self._claim.folder / self._claim.key, *self._inputs]
        return self.enter_context(connect(self._cluster, paths=paths))

    @cached_property
    def _dispatcher(self) -> Any:
        from fabc_dask.runtime.batch.dispatch import Dispatcher

        return self.enter_context(closing(Dispatcher(self._client, self._assignment, self._save, self._tick)))

    def _finished(self, backlog: Backlog) -> Generator[list[Row]]:
        if len(backlog) > self._task.few or not backlog.is_complete or not is_unspecified(self._cluster):
            if hasattr(self._task, "spread") and len(backlog) < Window(self._client).threads:
                unfinished = yield from self._spread(backlog.take(len(backlog)))
                backlog = Backlog(self._ledger.sql, unfinished)
            if len(backlog):
                yield from self._dispatcher.run(backlog)
            return
        lines = backlog.take(len(backlog))
        rows = list(map(json.loads, lines))
        # Nothing records that a look has begun, so one that ended this process would do so every time.
        if len(rows) == 1 and self._trusting and rows[0].get("status") == "pending" and "look" not in rows[0]:
            yield [run_in_this_process(*self._work, rows[0], self._timeout)]
        else:
            yield from (run_batch(line.encode(), self._assignment)[0] for line in lines)

    def _spread(self, lines: list[str]) -> Generator[list[Row], None, list[Row]]:
        """Let fewer rows than workers share them all. Return those that failed, to be tried alone."""
        deadline, rows = time.monotonic() + self._timeout, dict(enumerate(map(json.loads, lines)))

        def check() -> None:
            self._tick()
            if time.monotonic() > deadline:
                raise ImageError("timed out")

        task: Any = self._task
        window = Window(self._client, idle=check)
        with suppress(ImageError), closing(task.spread(window, list(rows.values()), self._claim)) as finished:
            for i, future in finished:
                if future.status == "finished":
                    values = window.result(future)
                    row: Row = rows.pop(i)
                    yield [{**row, "status": "ok", "values": values}]
        return list(rows.values())

    def _tick(self) -> None:
        self._advance(0)  # Where a cancelled job stops.
        if time.monotonic() - self._saved > SAVE_SECONDS:
            self._save()

    def _save(self) -> None:
        self._claim.check()
        self._ledger.save()
        self._saved = time.monotonic()
