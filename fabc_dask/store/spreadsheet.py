"""CSV files in which users' text stays text."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

from fabc_dask.store.folder import Folder

if TYPE_CHECKING:
    import pandas as pd

FORMULA_START = r"\s*[=+\-@]|[\t\r]"
NUMBER = r"[+-]?\d+([.,]\d+)?"


def _defuse(text: pd.Series) -> pd.Series:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = text.str.match(f"(?:{FORMULA_START})")
    return text.mask(risky & ~text.str.fullmatch(NUMBER), "'" + text) if risky.any() else text


def csv_bytes(table: pd.DataFrame) -> bytes:
    data = csv_part(table, header=True)
    return byte_order_mark(data.isascii()) + data


def byte_order_mark(is_ascii: bool) -> bytes:
    """Excel needs it to read UTF-8, and some programs trip on it, so it is there only when it matters."""
    return b"" if is_ascii else codecs.BOM_UTF8


def csv_part(table: pd.DataFrame, *, header: bool) -> bytes:
    import pyarrow as pa
    import pyarrow.csv

    columns = [_defuse(column) if column.dtype == "string" else column for _, column in table.items()]
    names = _defuse(table.columns.to_series().astype("string"))
    file = io.BytesIO()
    pyarrow.csv.write_csv(
        pa.table([pa.array(column) for column in columns], names=list(names)),
        file,
        pyarrow.csv.WriteOptions(include_header=header),
    )
    return file.getvalue()


def write_csv_and_parquet(
    folder: Folder, csv_key: str, parquet_key: str, pieces: Iterator[pd.DataFrame], is_ascii: bool
) -> None:
    """Write one table in both forms. There must be at least one piece."""
    with folder.writing(csv_key) as csv, folder.writing(parquet_key) as parquet:
        csv.write(byte_order_mark(is_ascii))
        write_parquet(parquet, pieces, lambda piece, is_first: csv.write(csv_part(piece, header=is_first)))


def write_parquet(
    file: BinaryIO,
    pieces: Iterator[pd.DataFrame],
    also: Callable[[pd.DataFrame, bool], object] = lambda *_: None,
) -> None:
    """`also` is given each piece, and whether it is the first."""
    import pyarrow as pa
    import pyarrow.parquet

    first = next(pieces)
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with pyarrow.parquet.ParquetWriter(file, schema) as parquet:
        for piece in chain([first], pieces):
            also(piece, piece is first)
            parquet.write_table(pa.Table.from_pandas(piece, schema, preserve_index=False))
