"""Manifests: tables that name one image a row. Every cell is text, as the user sees it."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any

from fabc_dask.errors import FabcError
from fabc_dask.sources.decode import formats
from fabc_dask.sources.listing import tables
from fabc_dask.store import files, urls

if TYPE_CHECKING:
    import pandas as pd

BLOCK_ROWS = 50_000  # So many rows are held, and checked before the first is used.
IMAGE_COLUMNS = (
    *("image", "imagepath", "imagefile", "imagefilename", "imageurl", "photograph", "photo", "filepath"),
    *("path", "file", "filename", "imagename", "images", "img", "imgpath", "url", "source"),
)
SUBJECT_COLUMNS = ("subject", "subjectid", "patient", "patientid", "participant", "participantid")

_KNOWN_COLUMNS = {*IMAGE_COLUMNS, *SUBJECT_COLUMNS, "label", "mask", "split", "subset", "eye", "visit"}
_HEADER_SEARCH_ROWS = 50
_NO_IMAGE_COLUMN = "no column is named 'image' (or 'file', 'filename' or 'path')"
_TOTALS = ("total", "totals", "grandtotal", "sum")
_UNUSUAL_PATH = re.compile(r"^[./]|/[./]|/$|[\\:]|[^ -~]")

Row = tuple[int, Sequence[str]]  # its number, as a spreadsheet would give it, and its cells


@dataclass(frozen=True)
class Manifest:
    """A table whose `rows` are as wide as `columns`, and are read as they are asked for, once."""

    name: str  # For messages.
    origin: str  # Its identity.
    folder: str
    columns: tuple[str, ...]
    image_column: int
    rows: Iterator[Row]

    def locate(self, cell: str) -> str:
        """Return the URL of the file that a cell names, which is relative to the manifest's folder."""
        if not _UNUSUAL_PATH.search(cell):
            return urls.join(self.folder, cell)
        if "://" in cell:
            return urls.absolute(cell)
        if urls.is_remote(self.folder):
            literal = urls.join(self.folder, cell.replace("\\", "/"))
            head, path, tail = urls.split(literal)
            is_key = "//" in path and head in urls.S3 and files.describe(literal).kind == "file"
            return literal if is_key else head + posixpath.normpath(path) + tail
        if "\\" in cell or not cell.isascii():
            # Typed on Windows, pasted from a page, or an accent that macOS stores as two characters.
            plain = cell.replace("\\", "/").replace("\xa0", " ")
            spellings = (cell, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD")))
            found = (name for name in spellings if os.path.lexists(urls.join(self.folder, name)))
            cell = next(found, plain)
        path = urls.join(self.folder, cell)
        return path if ".." in cell else os.path.normpath(path)  # ".." after a link is not the folder above


def is_manifest(url: str) -> bool:
    """Tell a manifest by its extension."""
    return urls.base_name(url).lower().rpartition(".")[2] in tables.SUFFIXES


def read_manifest(url: str) -> Manifest:
    """Open a CSV, TSV or Excel manifest, passing over titles above the header and empty rows."""
    url = urls.absolute(url)
    return _manifest(urls.printable(url), urls.identity(url), urls.parent(url), _file_rows(url))


def frame_manifest(frame: pd.DataFrame) -> Manifest:
    """Take a DataFrame as a manifest that is in the working directory."""
    return _manifest("the DataFrame", "DataFrame", os.getcwd(), tables.frame_rows(frame))


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Reduce a column's name to its letters and digits, so that "Patient ID" is "patient_id"."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _manifest(name: str, origin: str, folder: str, table: Iterator[Row]) -> Manifest:
    def named() -> Iterator[Row]:
        try:
            yield from _tidy(table)
        except FabcError as error:
            raise FabcError(f"{name}: {error}") from None

    rows = named()
    columns = tuple(next(rows)[1])
    top = list(islice(rows, _HEADER_SEARCH_ROWS))
    image = _image_column(columns, [cells for _, cells in top])

    def without_total(last: Row, others: Iterable[Row]) -> Iterator[Row]:
        for row in others:
            yield last
            last = row
        cell = last[1][image]  # A patient may be named Sum, and a file without an extension 12.
        is_count = column_key(cell) in _TOTALS or re.fullmatch(r"[\d,.]*( \w+)?", cell)
        is_total = is_count and column_key(next(filter(None, last[1]))) in _TOTALS
        if not is_total or (cell and files.describe(urls.join(folder, cell)).kind == "file"):
            yield last

    return Manifest(name, origin, folder, columns, image, without_total(top[0], chain(top[1:], rows)))


def _tidy(table: Iterator[Row]) -> Iterator[Row]:
    """Yield the header and the rows that hold anything, without the columns that hold nothing."""
    header = [" ".join(cell.split()) for cell in next(table)[1]]
    if set(map(column_key, header)).isdisjoint(IMAGE_COLUMNS):
        raise FabcError(_NO_IMAGE_COLUMN)
    stripped = ((line, [cell.strip().strip("\0") for cell in cells]) for line, cells in table)
    rows = (row for row in stripped if any(row[1]) and row[1] != header)
    if not (block := list(islice(rows, BLOCK_ROWS))):
        raise FabcError("the manifest has no rows under its header")
    used = {index for _, cells in block for index, cell in enumerate(cells) if cell} if "" in header else ()
    kept = [index for index, name in enumerate(header) if name or index in used]
    columns = [header[index] or f"column {index + 1}" for index in kept]
    if len(set(columns)) < len(columns):
        raise FabcError(f"two columns are named {max(columns, key=columns.count)!r}")
    yield 0, columns
    block.reverse()  # so that popping frees each row
    for line, cells in chain((block.pop() for _ in range(len(block))), rows):
        if len(cells) == len(kept) == len(header):
            yield line, cells
            continue
        fitted = [cells[index] if index < len(cells) else "" for index in kept]
        if len(cells) - cells.count("") > len(fitted) - fitted.count(""):
            raise FabcError(
                f"row {line} has more cells than the header: name each column, and quote a cell that holds "
                "the separator"
            )
        yield line, fitted


def _file_rows(url: str) -> Iterator[Row]:
    """Yield the header and the rows under it from a copy, since a long job outlasts edits and signatures."""
    if (item := files.describe(url)).kind != "file":
        raise FabcError(item.error or "not a regular file")

    def download(system: Any, path: str) -> None:
        copy.truncate(copy.seek(0))
        with system.open(path, "rb", block_size=0 if url.startswith(urls.WEB) else 2**23) as file:
            shutil.copyfileobj(file, copy, 2**20)

    with tempfile.TemporaryFile() as copy:
        files.access(url, download)
        if not copy.tell():
            raise FabcError("the file is empty")
        yield from _from_header(copy)


def _from_header(file: IO[bytes]) -> Iterator[Row]:
    """Return the row that is most like a header, in any sheet or with any separator, and those after it."""
    found, faults = [], []
    for table in tables.read_tables(file):
        scores = []
        try:
            for _, row in islice(table.rows(), _HEADER_SEARCH_ROWS):
                scores.append(_header_score(row))
        except FabcError as error:  # It comes again if this is the right separator.
            faults.append(error)
        if scores and max(scores)[0]:
            found.append((max(scores), scores.index(max(scores)), table))
    if not found:
        raise faults[0] if faults else FabcError(_NO_IMAGE_COLUMN)
    if len(sheets := [repr(table.sheet) for *_, table in found if table.sheet]) > 1:
        raise FabcError(f"the sheets {' and '.join(sheets)} each list images: save one sheet as the manifest")
    _, index, table = max(found, key=lambda candidate: candidate[0])
    return islice(table.rows(), index, None)


def _header_score(row: Sequence[str]) -> tuple[int, int]:
    keys = [column_key(cell) for cell in row if cell.strip() and not formats.is_image_name(cell.strip())]
    if set(keys).isdisjoint(IMAGE_COLUMNS):
        return 0, 0
    return len(_KNOWN_COLUMNS.intersection(keys)), len(keys)


def _image_column(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """Choose the column of paths: beside "path", a column named "image" may only hold a number."""

    def preference(index: int) -> tuple[bool, bool, int]:
        cells = [row[index] for row in rows[:_HEADER_SEARCH_ROWS]]
        named = [cell for cell in cells if formats.is_image_name(cell)]
        has_folder = any("/" in cell or "\\" in cell for cell in named or cells)
        return not named, not has_folder, IMAGE_COLUMNS.index(column_key(columns[index]))

    return min((i for i, name in enumerate(columns) if column_key(name) in IMAGE_COLUMNS), key=preference)
