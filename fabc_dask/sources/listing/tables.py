"""CSV text and Excel workbooks as rows of text."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice, tee
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from fabc_dask.errors import FabcError

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = ("csv", "tsv", "xlsx", "xlsm", "xls", "ods")
MAX_WORKBOOK_BYTES = 2**31  # unpacked; a full sheet of 20 columns takes half of it
_BLANK_CELLS, _BLANKS_PER_VALUE = 2**21, 50

Rows = Iterator[tuple[int, Sequence[str]]]  # each with its line or row number


class Table(NamedTuple):
    sheet: str
    rows: Callable[[], Rows]  # Each call starts again from the top.


def read_tables(file: IO[bytes]) -> list[Table]:
    """Return each visible sheet of a workbook, or a text as each usual separator would divide it."""
    file.seek(0)
    if (start := file.read(4)) not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return [Table("", partial(_text_rows, file, separator)) for separator in ",;\t|"]
    try:
        return list((_xlsx_sheets if start.startswith(b"PK") else _xls_sheets)(start + file.read()))
    except FabcError, ImportError, MemoryError:
        raise
    except Exception as error:  # the bytes are in memory, so the fault is theirs
        raise FabcError(
            "not a readable Excel workbook: save it as .xlsx or CSV, without a password"
        ) from error


def frame_rows(frame: pd.DataFrame) -> Rows:
    """Yield a DataFrame's header, and its rows by position. An index with a name counts as a column."""
    import pandas as pd

    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    yield -1, [str(name) for name in frame.columns]
    for number, row in enumerate(frame.itertuples(index=False, name=None)):
        yield number, ["" if pd.isna(cell) is True else _shown(cell, None) for cell in row]


def _text_rows(file: IO[bytes], separator: str) -> Rows:
    # Its own buffer on the same open file, which it leaves open.
    with open(
        file.fileno(), encoding="utf-8-sig", errors="surrogateescape", newline="", closefd=False
    ) as text:
        text.seek(0)
        lines, again = tee(text)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                record = list(islice(again, reader.line_num + 1 - line))
                if len(record) > 1:  # a stray quotation mark would swallow the rows after it
                    list(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
                "".join(record).encode()
                yield line, row
                line = reader.line_num + 1
        except UnicodeEncodeError:
            raise FabcError(f"line {line} is not UTF-8 text: save the file as 'CSV UTF-8' or .xlsx") from None
        except csv.Error as error:
            raise FabcError(f"line {line} cannot be read: is a quotation mark left open? ({error})") from None


def _xlsx_sheets(data: bytes) -> Iterator[Table]:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries

    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise FabcError(f"the workbook unpacks past the limit of {MAX_WORKBOOK_BYTES >> 30} GiB")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions that openpyxl drops
        reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
        reader.read()
        members = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        for sheet in reader.wb.worksheets:
            if sheet.sheet_state != "visible":
                continue
            rows = list(_xlsx_rows(sheet))
            # The streaming reader leaves merged cells out, and the other takes 50 times the file's size.
            merged = re.findall(rb'mergeCell ref="(\w+:\w+)"', archive.read(members[sheet.title]))
            bounds = (range_boundaries(cells.decode()) for cells in merged)
            _fill_down(rows, ((top - 1, bottom, left - 1) for left, top, _, bottom in bounds))
            yield Table(sheet.title, partial(enumerate, rows, 1))


def _xlsx_rows(sheet: Any) -> Iterator[list[str]]:
    """Yield each row as far as its last value. Blank cells take no room in a file, but do here."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # some programs declare too few rows
    room = _BLANK_CELLS
    for row in sheet.rows:
        filled = [cell for cell in row if cell is not EMPTY_CELL and cell.value is not None]
        texts = [""] * (filled[-1].column if filled else 0)
        for cell in filled:
            texts[cell.column - 1] = _shown(cell.value, cell.number_format)
        if (room := room + _BLANKS_PER_VALUE * len(filled) - max(len(texts), 1)) < 0:
            where = f", such as {filled[-1].coordinate}" if filled else ""
            raise FabcError(f"the sheet {sheet.title!r} has cells far outside its table{where}: delete them")
        yield texts


def _xls_sheets(data: bytes) -> Iterator[Table]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def shown(cell: xlrd.sheet.Cell) -> str:
        value = cell.value
        if cell.ctype == xlrd.XL_CELL_DATE:
            value = xlrd.xldate_as_datetime(value, book.datemode)
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code[value]
        return _shown(value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str)

    for sheet in book.sheets():
        if not sheet.visibility:
            rows = [list(map(shown, row)) for row in sheet.get_rows()]
            _fill_down(rows, (cells[:3] for cells in sheet.merged_cells))
            yield Table(sheet.name, partial(enumerate, rows, 1))


def _fill_down(rows: list[list[str]], merged: Iterable[tuple[int, int, int]]) -> None:
    """Repeat a cell that is merged over several rows, as a patient's often is over their two eyes."""
    for start, stop, column in merged:
        if start < len(rows) and column < len(rows[start]):
            for row in filter(any, rows[start + 1 : stop]):
                row += [""] * (column + 1 - len(row))
                row[column] = rows[start][column]


def _shown(value: object, number_format: str | None) -> str:
    """Return a cell as text: numbers in full, padded as their format pads them, and dates in ISO 8601."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value.date() if value.time() == datetime.time() else value)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return _padded(int(value), number_format or "")
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _padded(number: int, number_format: str) -> str:
    literals = _identifier_literals(number_format)
    if number < 0 or not literals:
        return str(number)
    places = len(literals) - 1
    digits = str(number).zfill(places)
    groups = ["", digits[: len(digits) - places + 1], *digits[len(digits) - places + 1 :]]
    return "".join(group + literal for group, literal in zip(groups, literals, strict=True))


@lru_cache(maxsize=256)
def _identifier_literals(number_format: str) -> list[str]:
    """Return the text around each digit of a format such as 00000, 000-0000 or "P"000, else nothing."""
    literals = [""]
    for quoted, escaped, plain in re.findall(r'"([^"]*)"|\\(.)|\[[^\]]*\]|(.)', number_format.split(";")[0]):
        if plain == "0":
            literals.append("")
        elif plain and plain not in "-/ ()":
            return []
        else:
            literals[-1] += quoted + escaped + plain
    return literals if len(literals) > 2 else []
