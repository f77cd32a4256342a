"""Claim an output, plan the work, have it done, and record it."""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.runtime.batch.lease import WRITING, Claim, Lease, hold
from fabc_dask.runtime.batch.plan import Plan
from fabc_dask.runtime.batch.worker import Assignment, Task, dismiss_children, run_batch, run_in_this_process
from fabc_dask.runtime.bounded import Window
from fabc_dask.runtime.cluster import Cluster, connect, is_unspecified
from fabc_dask.runtime.progress import logger, progress, report_failure
from fabc_dask.store.folder import JOB, PARTIAL, Folder
from fabc_dask.store.ledger import Ledger, Row

SETTINGS = f"{JOB}/settings.json"
SAVE_SECONDS = 2.0


def at_least_one(rows: Iterable[Row], where: str) -> Iterator[Row]:
    """Start a listing, so that a mistyped input is refused before any output exists."""
    rows = _listed(rows, where)
    if (first := next(rows, None)) is None:
        raise FabcError(f"found no images in {where}")
    return chain([first], rows)


def _listed(rows: Iterable[Row], where: str) -> Iterator[Row]:
    try:
        yield from rows
    except FabcError:
        raise
    except Exception as error:  # Object stores raise their own kinds, not only OSError.
        raise FabcError(f"cannot list {where}: {type(error).__name__}: {error}") from error


@contextmanager
def claim_output(
    folder: Folder, command: str, settings: Mapping[str, Any], needs: Collection[str] | None = None
) -> Iterator[Lease]:
    """Hold the lease on an output that is new, or was made with the same settings.

    In a new output, the names in `needs` must be free. Without `needs`, the folder must be empty.
    """
    names = set() if folder.exists(SETTINGS) else set(folder.names()) - {JOB}
    in_the_way = sorted(name for name in names if needs is None or name.lower() in needs)
    if in_the_way and not folder.exists(SETTINGS):  # Unless a rival has only just begun.
        raise FabcError(
            f"{folder / in_the_way[0]} was not written by `fabc {command}`: choose another output"
        )
    if not folder.exists(SETTINGS):
        folder.create(SETTINGS, json.dumps(settings, indent=1).encode())
    earlier = folder.read_json(SETTINGS)
    for name, value in settings.items():
        if earlier.get(name) != value:
            raise FabcError(
                f"{folder.url} was made with another {name} setting ({earlier.get(name)}, not {value}): "
                "repeat that one, or choose another output"
            )
    with hold(folder, WRITING, command) as lease:
        folder.remove(PARTIAL)
        yield lease


def work_through(
    listing: Iterable[Row],
    task: Task,
    ledger: Ledger,
    lease: Lease,
    *,
    inputs: Sequence[str],
    few: int,
    timeout: float,
    cluster: Cluster | None,
) -> list[int]:
    """Leave every listed image ok or failed in the ledger, and return their slots.

    Up to `few` images are not worth starting a cluster for. Each may take `timeout` seconds.
    """
    if timeout <= 0:
        raise FabcError(f"timeout must be above 0 seconds, not {timeout}")
    plan = Plan(ledger, _counted(listing), task.digest)
    if done := len(plan.slots) - len(plan.todo) - len(plan.refused):
        logger.info("%d of %d images are already done", done, len(plan.slots))
    for name in plan.refused:
        report_failure(name, json.loads(ledger.lines[name])["error"])

    assignment = Assignment.of(task, lease.claim, timeout)

    def finished_rows() -> Generator[list[Row], None, None]:
        if len(plan.todo) > few or not is_unspecified(cluster):
            from fabc_dask.runtime.batch.dispatch import run_on_cluster

            with connect(cluster, paths=[lease.claim.folder / lease.claim.key, *inputs]) as client:
                ledger.save()
                if hasattr(task, "spread"):
                    yield from _spread(client, task, plan.todo, lease.claim, timeout)
                yield from run_on_cluster(client, assignment, plan.todo)
            return
        ledger.save()
        if len(plan.todo) == 1 and not plan.resumes:  # If it ended this process last time, it gets a child.
            yield [run_in_this_process(task, lease.claim, json.loads(plan.todo[0]), timeout)]
            return
        try:
            yield from (run_batch([line], assignment)[0] for line in plan.todo)
        finally:
            dismiss_children(assignment.token)

    if plan.todo:
        with closing(finished_rows()) as batches:
            _record(batches, ledger, lease, len(plan.todo))
    lease.claim.check()
    ledger.save()
    return sorted(plan.slots.values())


def _spread(client: Any, task: Any, todo: deque[bytes], claim: Claim, timeout: float) -> Iterator[list[Row]]:
    """Let fewer rows than workers share them all. A row that fails is left in `todo`, to be tried alone."""
    deadline, lines = time.monotonic() + timeout, list(todo)

    def check() -> None:
        claim.check()
        if time.monotonic() > deadline:
            raise ImageError("timed out")

    if len(lines) < (window := Window(client, idle=check)).threads:
        rows: list[Row] = list(map(json.loads, lines))
        with suppress(ImageError), closing(task.spread(window, rows, claim)) as finished:
            for i, future in finished:
                if future.status == "finished":
                    values = window.result(future)
                    todo.remove(lines[i])
                    row: Row = rows[i]
                    yield [{**row, "lease": claim.number, "status": "ok", "values": values}]


def _counted(listing: Iterable[Row]) -> Iterator[Row]:
    with progress("listing", None) as advance:
        for row in listing:
            advance(1)
            yield row


def _record(batches: Iterator[list[Row]], ledger: Ledger, lease: Lease, total: int) -> None:
    saved = time.monotonic()
    try:
        with progress(lease.status.command, total) as advance:
            for rows in batches:
                for row in rows:
                    ledger.put(row)
                    if row["status"] == "failed":
                        report_failure(row["name"], row["error"])
                advance(len(rows))
                if time.monotonic() - saved > SAVE_SECONDS:
                    lease.claim.check()
                    ledger.save()
                    saved = time.monotonic()
    except BaseException:
        with suppress(FabcError):  # Keep what is finished, if the output still can.
            lease.claim.check()
            ledger.save()
        raise
