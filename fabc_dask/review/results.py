"""A results folder as the application sees it: the published table, with later reviews laid over it."""

import io
import time
from contextlib import suppress
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from fabc_dask.errors import FabcError
from fabc_dask.review.finder import SOURCE, Finder
from fabc_dask.review.server import ConflictError
from fabc_dask.runtime.batch.tables import results_layout
from fabc_dask.runtime.progress import logger
from fabc_dask.store.folder import Folder
from fabc_dask.store.journal import Journal
from fabc_dask.store.lease import REFRESHING, WRITING, latest_claim, running
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.published import PUBLISHED, Marks, PublishedRows, snapshot, write_published
from fabc_dask.store.result_files import PARQUET, SEGMENTED
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.settings import segmentation_settings
from fabc_dask.store.spreadsheet import write_parquet
from fabc_dask.store.state import Status
from fabc_dask.store.table import DUPLICATE_OF, Table

READING_ATTEMPTS = 20
SEARCHED = (SOURCE, "error", "quality", "quality_reasons", "decision", "decision_reason", "decision_note")


class OpenResults:
    """One state of the folder's rows. Reviews may be added to it."""

    def __init__(self, folder: Folder, may_lag: bool) -> None:
        """The published table is used if it has all rows, or `may_lag` behind a job. Else one is made."""
        self.folder, self.layout = folder, results_layout(segmentation_settings(folder))
        self.opened = time.time()
        self._ledger: Ledger | None = None
        self._lock = Lock()
        self.reviews = Reviews(folder)
        cells, self._rows = self._open_published(may_lag) or self._make_table()
        self._ids, given = self._rows.ids(), self._rows.marks.given
        self._table = self._without_rows()
        split = len(self._table.names) - len(given)
        self.own_columns, self.given_names = self._table.names[:split], self._table.names[split:]
        self.finder = Finder(cells, self.given_names, [*map(self.own, SEARCHED), *self.given_names])
        self._lay_over()

    def own(self, name: str) -> str:
        """What one of our columns is called here, where a manifest's may have kept the name."""
        return self._table.own_names.get(name, name)

    def row(self, source: str) -> Row:
        with self._lock:
            row = self._rows.row(self.finder.position(source))
        if row["name"] != source:
            raise ConflictError("a job is rewriting the table: try again when it has finished")
        return row

    def cells(self, row: Row) -> list[tuple[str, Any, Any]]:
        """Each column's name, its value, and its automatic value."""
        both = self._table.of_rows([row, {**row, "id": -1}])  # No review has that id.
        now, automatic = pa.Table.from_pandas(both, preserve_index=False).to_pylist()
        duplicate = self.own(DUPLICATE_OF)
        [now[duplicate]] = self.finder[duplicate].cells(np.array([self.finder.position(row["name"])]))
        return [
            (name, cell, automatic[name] if isinstance(cell, float | None) else cell)
            for name, cell in now.items()
        ]

    def show_reviews_of(self, rows: list[Row]) -> None:
        table = self._table.of_rows(rows).drop(columns=[SOURCE, self.own(DUPLICATE_OF), *self.given_names])
        positions = np.searchsorted(self._ids, [row["id"] for row in rows]).tolist()
        cells = pa.Table.from_pandas(table, preserve_index=False).to_pylist()
        self.finder.change(dict(zip(positions, cells, strict=True)))

    def catch_up(self) -> None:
        """Take in what another server has saved."""
        if self.reviews.is_outdated:
            reviews = Reviews(self.folder)
            self.reviews = reviews.follow(self._ledger) if self._ledger else reviews
            self._table = self._without_rows()
            self._lay_over()

    def _lay_over(self) -> None:
        since = self._rows.marks.review_records[1]
        later = [each.id for each in self.reviews if each.id is not None and max(each.entries) >= since]
        with self._lock:
            rows = list(map(self._rows.row, np.flatnonzero(np.isin(self._ids, later)).tolist()))
        if rows:
            self.show_reviews_of(rows)

    def _without_rows(self) -> Table:
        return self.layout.table(Ledger(self.folder, "none"), self.reviews, self._rows.marks.given)

    def _open_published(self, may_lag: bool) -> tuple[Any, PublishedRows] | None:
        with suppress(OSError, ValueError, KeyError, TypeError, FabcError):  # Missing, or damaged.
            rows, cells = (
                PublishedRows(snapshot(self.folder, PUBLISHED)),
                snapshot(self.folder, PARQUET),
            )
            is_whole = may_lag or rows.marks.next_row_record == Journal(self.folder, SEGMENTED).next_number
            if is_whole and len(rows) == ParquetFile(cells).metadata.num_rows:
                return cells, rows
        return None

    def _make_table(self) -> tuple[Any, PublishedRows]:
        logger.info("the tables are missing or not up to date, so the rows are read from their records")
        self._ledger = ledger = Ledger(self.folder, SEGMENTED)
        table, cells, rows = (
            self.layout.table(ledger, self.reviews.follow(ledger)),
            io.BytesIO(),
            io.BytesIO(),
        )
        write_parquet(cells, table.pieces())
        write_published(rows, ledger, Marks.of(table, self.reviews.records))
        return cells, PublishedRows(rows)


class Watched:
    """Follows a folder while jobs come and go. Hold `lock` from `now` until a save is done."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.lock = folder, Lock()
        self._open: OpenResults | None = None
        self._finished = -1

    def now(self) -> tuple[OpenResults, Status | None]:
        """The results, and the job that holds them, unless that only publishes reviews."""
        for _ in range(READING_ATTEMPTS):
            try:
                return self._read()
            except FabcError:
                if not running(latest_claim(self.folder, WRITING)):
                    break
                time.sleep(0.1)  # The job may be merging records.
        return self._read()

    def _read(self) -> tuple[OpenResults, Status | None]:
        claim = latest_claim(self.folder, WRITING)
        job = running(claim)
        is_free = job is None or job.command == REFRESHING
        finished = claim.number - (job is not None)  # Only a job changes the rows.
        if self._open is None or (is_free and finished != self._finished):
            self._open, self._finished = OpenResults(self.folder, may_lag=not is_free), finished
        if is_free:
            self._open.catch_up()
            return self._open, None
        return self._open, job
