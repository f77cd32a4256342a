"""The rows behind the published tables, in their order, so that any one is found without the whole ledger."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.journal import decode
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.table import SETTLED, Table

if TYPE_CHECKING:
    import pyarrow as pa

PUBLISHED = f"{JOB}/published.parquet"
ROWS_PER_GROUP = 512


class Marks(NamedTuple):
    """What the tables were made from."""

    next_row_record: int
    review_records: tuple[int, int]  # A range of numbers.
    given: list[str]  # The manifests' columns.

    @classmethod
    def of(cls, table: Table, review_records: tuple[int, int]) -> Marks:
        return cls(
            table.ledger.journal.next_number, review_records, [name for _, name in table.given_places()]
        )


def publish_rows(ledger: Ledger, marks: Marks) -> None:
    with ledger.folder.writing(PUBLISHED) as file:
        write_published(file, ledger, marks)


def write_published(file: BinaryIO, ledger: Ledger, marks: Marks) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    schema = pa.schema({"id": pa.int64(), "line": pa.string()}, {"marks": json.dumps(marks)})
    cursor = ledger.sql.execute(f"SELECT id, line FROM rows WHERE {SETTLED} ORDER BY id")
    batches: Iterator[list[tuple[int, str]]] = iter(lambda: cursor.fetchmany(ROWS_PER_GROUP), [])
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pyarrow.parquet.ParquetWriter(file, schema, **options) as writer:
        for batch in batches:
            writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=schema))


def read_marks(folder: Folder) -> Marks | None:
    """None if the file is missing or damaged. Publishing writes it again."""
    if folder.exists(PUBLISHED):
        with suppress(FabcError), folder.reading(PUBLISHED) as file:
            return PublishedRows(file).marks
    return None


def snapshot(folder: Folder, key: str) -> pa.NativeFile | BinaryIO:
    """Open a file so that it stays as it is now, whatever replaces it."""
    import pyarrow as pa

    if folder.is_remote or os.name == "nt":  # Windows would refuse to replace an open file.
        return io.BytesIO(folder.read(key) or b"")
    return pa.OSFile(folder / key)


class PublishedRows:
    def __init__(self, file: pa.NativeFile | BinaryIO) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(file)
        self.marks = Marks(*json.loads(self._file.schema_arrow.metadata[b"marks"]))

    def __len__(self) -> int:
        return self._file.metadata.num_rows

    def ids(self) -> np.ndarray:
        return self._file.read(["id"], use_threads=False)["id"].to_numpy()

    def row(self, position: int) -> Row:
        group, place = divmod(position, ROWS_PER_GROUP)
        return decode(self._file.read_row_group(group, ["line"], use_threads=False)["line"][place].as_py())
