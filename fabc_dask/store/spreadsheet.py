"""CSV files in which users' text stays text."""

from __future__ import annotations

import codecs
import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

FORMULA_START = r"\s*[=+\-@]|[\t\r]"
NUMBER = r"[+-]?\d+([.,]\d+)?"


def _defuse(text: pd.Series) -> pd.Series:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = text.str.match(f"(?:{FORMULA_START})") & ~text.str.fullmatch(NUMBER)
    return text.mask(risky, "'" + text) if risky.any() else text


def csv_bytes(table: pd.DataFrame) -> bytes:
    data = csv_part(table, header=True)
    return byte_order_mark(data) + data


def byte_order_mark(text: str | bytes) -> bytes:
    """Excel needs it to read UTF-8, and some programs trip on it, so it is there only when it matters."""
    return b"" if text.isascii() else codecs.BOM_UTF8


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
