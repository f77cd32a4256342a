"""Take photographs out of an output, with every trace of them."""

from fabc_dask.sources.listing.manifest import SUBJECT_COLUMNS, column_key
from fabc_dask.store import urls
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Layout, tidy
from fabc_dask.store.lease import forget_failures
from fabc_dask.store.ledger import Ledger
from fabc_dask.store.removals import Removals
from fabc_dask.store.result_files import REPORT, write_passed_over
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.settings import RUN, is_store, read_run
from fabc_dask.store.summary import remove_summary

REMOVING = "status = 'removing'"


def store_column_key(name: str) -> str:
    """A store calls the column `subject`, whatever its manifest did."""
    return "subject" if column_key(name) in SUBJECT_COLUMNS else column_key(name)


def open_removals(folder: Folder) -> Removals:
    return Removals(folder, store_column_key if is_store(folder) else column_key)


def mark_copies(ledger: Ledger) -> None:
    """A copy of a withdrawn photograph is withdrawn too."""
    same = " OR ".join(f"+{key} IN (SELECT {key} FROM rows WHERE {REMOVING})" for key in ("digest", "url"))
    for row in ledger.select(f"NOT {REMOVING} AND ({same})"):
        ledger.put({**row, "status": "removing"})


def withdraw(ledger: Ledger, layout: Layout, removals: Removals) -> None:
    """Erase the rows that are marked as `removing`. It is finished once the output is published again."""
    if not ledger.count(REMOVING):
        return
    mark_copies(ledger)
    ledger.save()
    for row in ledger.select(REMOVING):
        removals.add_file(row)
    removals.unfinished = True
    removals.save()
    folder = ledger.folder
    forget_failures(folder)
    if not is_store(folder):
        _forget_inputs(ledger)
        Reviews(folder).follow(ledger).erase(ledger.select(REMOVING))
        folder.remove(REPORT)
        remove_summary(folder)
        write_passed_over(folder, [])  # The files beside a photograph are often named after its patient.
    tidy(ledger, layout)


def _forget_inputs(ledger: Ledger) -> None:
    """An input that is a withdrawn file, or a folder that holds nothing else, is named after it."""

    def is_theirs(url: str) -> bool:
        real = urls.identity(url)
        start = urls.join(real, "")
        inside = "(url = ?1 OR url > ?2 AND url < ?2 || char(1114111))"
        statuses = ledger.sql.execute(f"SELECT DISTINCT status FROM rows WHERE {inside}", (real, start))
        return statuses.fetchall() == [("removing",)]

    if run := read_run(ledger.folder):
        ledger.folder.write_json(RUN, run | {"inputs": [url for url in run["inputs"] if not is_theirs(url)]})
