"""The one engine of the jobs that have a row for each image: plan the work, have it done, and record it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from fabc_dask.errors import FabcError
from fabc_dask.runtime.batch.crew import Crew
from fabc_dask.runtime.batch.plan import LISTED, Plan
from fabc_dask.runtime.batch.recognition import Recognition
from fabc_dask.runtime.batch.withdrawal import open_removals, withdraw
from fabc_dask.runtime.batch.worker import Task
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger, progress, report_failure
from fabc_dask.sources.listing.inputs import PassedOver
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Layout, drop_leaving, finish_parked, tidy
from fabc_dask.store.lease import Lease
from fabc_dask.store.ledger import NO_SLOT, Ledger, Row
from fabc_dask.store.migrations import migrate
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.table import SETTLED

FAILURES_SHOWN = 10
OWN_ROWS = f"{SETTLED} AND {LISTED}"

Listing = Iterable[Row | PassedOver]


@dataclass
class Summary:
    """What became of a job's inputs."""

    where: str
    done: int = 0
    failed: int = 0
    failures: list[str] = field(default_factory=list)  # The first few, as lines.
    doubts: Counter[str] = field(default_factory=Counter)  # By grade of quality.
    withdrawn: int = 0

    def add_failure(self, name: str, error: str) -> None:
        self.failed += 1
        line = f"Failed: {error}" if name in error else f"Failed: {name}: {error}"
        more = self.failed - FAILURES_SHOWN
        self.failures[FAILURES_SHOWN:] = [f"... and {more} more" if more > 0 else line]

    def __str__(self) -> str:
        doubts = ", ".join(f"{number} {grade}" for grade, number in sorted(self.doubts.items()))
        withdrawn = f", {self.withdrawn} left out as withdrawn" * bool(self.withdrawn)
        return f"{self.done} done{doubts and f' ({doubts})'}, {self.failed} failed{withdrawn}: {self.where}"


def at_least_one(listing: Listing, where: str) -> Listing:
    """Start a listing, so that a mistyped input is refused before any output exists."""
    listing, first = iter(listing), []
    for found in listing:
        first.append(found)
        if not isinstance(found, PassedOver):
            return chain(first, listing)
    raise FabcError(f"found no images in {where}")


def open_ledger(folder: Folder, layout: Layout, *, must_be_whole: bool = False) -> Ledger:
    """The rows of a claimed output, in the present format, with an interrupted job's changes finished."""
    Reviews(
        folder
    )  # Nothing can make a person's lost decision again, so that stops the job before it begins.
    ledger = Ledger(folder, layout.kind)
    if damaged := sorted(ledger.journal.damaged):
        if must_be_whole:
            raise FabcError(f"{folder / damaged[0]} is missing or damaged: first run this output's job again")
        message = "%d records are missing or damaged, so what they held is being done again: %s"
        logger.warning(message, len(damaged), folder / damaged[0])
    migrate(ledger)
    finish_parked(ledger, layout)
    return ledger


def work_through(
    listing: Listing,
    task: Task,
    layout: Layout,
    lease: Lease,
    *,
    inputs: Sequence[str],
    locate: Callable[[Row], Row | None] = lambda _: None,
    publish: Callable[[Ledger], None],
    readmit: bool,
    timeout: float,
    cluster: Cluster | None,
) -> Ledger:
    """Leave every listed image ok or failed, repair the other rows, and `publish` the output.

    `locate` finds the file of a row that is not listed. The ledger that is returned knows `OWN_ROWS`.
    """
    removals = open_removals(lease.claim.folder)
    ledger = open_ledger(lease.claim.folder, layout)
    withdraw(ledger, layout, removals)
    drop_leaving(ledger, layout)
    plan = Plan(ledger, layout, removals, readmit)
    with Crew(task, layout, ledger, lease.claim, inputs, timeout, cluster) as crew:
        if plan.can_stream:
            crew.work(lease.status.command, plan.stream(listing), lambda row: _record(ledger, row))
            plan.see_to_unlisted(locate)
        else:
            plan.compare(_counted(listing))
            plan.see_to_unlisted(locate)
            recognition = Recognition(plan)
            crew.work("checking", recognition.looks(), recognition.note)
            recognition.conclude()
            withdraw(ledger, layout, removals)
            tidy(ledger, layout)
            crew.work(lease.status.command, plan.pending(locate), lambda row: _record(ledger, row))
    lease.claim.check()
    tidy(ledger, layout)
    ledger.compact()
    publish(ledger)
    removals.unfinished = False
    removals.save()
    return ledger


def summarise(ledger: Ledger, where: str) -> Summary:
    summary = Summary(where, withdrawn=ledger.scalar("SELECT count(*) FROM listed WHERE barred"))
    query = f"""SELECT name, status, json_extract(line, '$.error'), json_extract(line, '$.values.quality')
        FROM rows WHERE {OWN_ROWS} ORDER BY id"""
    for name, status, error, grade in ledger.sql.execute(query):
        if status == "failed":
            summary.add_failure(name, error)
        else:
            summary.done += 1
            if grade not in (None, "good"):
                summary.doubts[grade] += 1
    if summary.withdrawn:
        logger.info("left out as withdrawn: %d. --readmit lets them back in", summary.withdrawn)
    return summary


def _counted(listing: Listing) -> Iterator[Row | PassedOver]:
    with progress("listing", None) as advance:
        for found in listing:
            advance(1)
            yield found


def _record(ledger: Ledger, done: Row) -> None:
    [row] = ledger.find("id", done["id"])  # A later manifest may have added cells meanwhile.
    row = {**done, "columns": row["columns"]}
    if row["status"] == "ok":
        row.pop("was", None)
        row.pop("remeasure", None)
    elif row["status"] == "failed":
        report_failure(row["name"], row["error"])
    else:
        row["slot"] = NO_SLOT
    ledger.put(row)
