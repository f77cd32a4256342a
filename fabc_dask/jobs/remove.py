"""Take withdrawn photographs out of results or a store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fabc_dask.errors import FabcError
from fabc_dask.runtime.batch.engine import open_ledger
from fabc_dask.runtime.batch.output import claim_output
from fabc_dask.runtime.batch.selection import matching_rows, where_selectors
from fabc_dask.runtime.batch.tables import publish_results, results_layout
from fabc_dask.runtime.batch.withdrawal import REMOVING, mark_copies, open_removals, withdraw
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import ChangedResults, Conditions, RowNames
from fabc_dask.store import urls
from fabc_dask.store.dataset_writer import LabelledStore
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Layout, tidy
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.removals import Removals, fold_cell
from fabc_dask.store.results import Results
from fabc_dask.store.settings import RECORDS_FORMAT, read_settings

OUT_OF_REACH = (
    "Out of reach: the photographs themselves, the manifest, exports and copies elsewhere, and models "
    "that were trained on them."
)


@dataclass
class Removal:
    """The names of the rows that were removed."""

    where: str
    removed: list[str]
    failed: int = field(default=0, repr=False)
    failures: Sequence[str] = field(default=(), repr=False)

    def __str__(self) -> str:
        head = f"Removed {len(self.removed)} from {self.where}:"
        head = head if self.removed else f"Finished an interrupted removal from {self.where}."
        return "\n".join([head, *(f"  {name}" for name in self.removed), OUT_OF_REACH])


@command()
def remove(folder: ChangedResults, sources: RowNames = (), *, where: Conditions | None = None) -> Removal:
    """Take photographs, and their copies, out of results or a store. Later runs leave them out.

    Running it again finishes an interrupted removal.

    Parameters
    ----------
    folder : path
        The output of `segment`, `measure` or `ingest`.
    sources : str or list of str
        Rows by their names, or by the paths of their files.
    where : dict, optional
        The rows that have this value in this column, in any letter case. Of several values for one
        column, any will do. Several columns must all match.

    Returns
    -------
    Removal
        Its `removed` are the names of the rows.

    Examples
    --------
    >>> _ = fabc_dask.ingest("photographs", "withdrawn.zarr")
    >>> fabc_dask.remove("withdrawn.zarr", "a").removed
    ['a']
    """
    output, names = Folder.at(folder), [sources] if isinstance(sources, str) else list(sources)
    selectors = where_selectors(where or {})
    settings = read_settings(output) or {}
    if settings.get("output") not in ("results", "measurements", "dataset"):
        raise FabcError(f"{output.url} is not the output of `fabc segment`, `measure` or `ingest`")
    if not (names or selectors or open_removals(output).unfinished):
        raise FabcError("say what to remove: give names from the table, or --where COLUMN=VALUE")
    settings = {**settings, "format": RECORDS_FORMAT}
    layout = LabelledStore() if settings["output"] == "dataset" else results_layout(settings)
    with claim_output(output, "remove", settings):
        removals, ledger = open_removals(output), open_ledger(output, layout, must_be_whole=True)
        resumes = removals.unfinished or ledger.count(REMOVING)
        rows = [*_named(ledger, names, resumes), *_matching(ledger, layout, removals, selectors)]
        if not (rows or resumes):
            raise FabcError(f"no row of {output.url} matches, so nothing was removed")
        for row in rows:
            ledger.put({**row, "status": "removing"})
        mark_copies(ledger)
        removed = [row["name"] for row in ledger.select(REMOVING)]
        for cells in selectors:
            removals.add_cells(cells)
        removals.save()
        withdraw(ledger, layout, removals)
        tidy(ledger, layout)
        ledger.compact()
        publish_results(layout, ledger) if isinstance(layout, Results) else layout.publish(ledger)
        removals.unfinished = False
        removals.save()
    return Removal(output.url, removed)


def _named(ledger: Ledger, names: Sequence[str], may_be_gone: object) -> Iterator[Row]:
    for name in names:
        rows = ledger.find("name", name) or ledger.find("url", urls.identity(name))
        if not (rows or may_be_gone):
            raise FabcError(f"{ledger.folder.url} has no row {name!r}, so nothing was removed")
        yield from rows


def _matching(
    ledger: Ledger, layout: Layout, removals: Removals, selectors: list[dict[str, str]]
) -> Iterator[Row]:
    if not selectors:
        return
    key = removals.column_key
    yield from matching_rows(layout.table(ledger), selectors, key, may_be_gone=removals.unfinished)
    wanted = {tuple(map(fold_cell, cells.values())) for cells in selectors}
    for row in ledger.select("status = 'passed over'"):  # Their reports, which no table shows.
        given = {key(name): fold_cell(cell) for name, cell in row["columns"].items()}
        if tuple(given.get(key(name)) for name in selectors[0]) in wanted:
            yield row
