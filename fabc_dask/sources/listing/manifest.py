"""Manifests: tables that name one image a row. Every cell is text, as the user sees it."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from fabc_dask.errors import FabcError
from fabc_dask.sources.decode import formats
from fabc_dask.sources.listing import tables
from fabc_dask.store import files

IMAGE_COLUMNS = (
    *("image", "imagepath", "imagefile", "imagefilename", "imageurl", "photograph", "photo", "filepath"),
    *("path", "file", "filename", "imagename", "images", "img", "imgpath", "url", "source"),
)
SUBJECT_COLUMNS = ("subject", "subjectid", "patient", "patientid", "participant", "participantid")

_KNOWN_COLUMNS = {*IMAGE_COLUMNS, *SUBJECT_COLUMNS, "label", "mask", "split", "subset", "eye", "visit"}
_HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Manifest:
    """A table whose rows are as wide as `columns`. `lines` numbers them as a spreadsheet would."""

    url: str
    columns: tuple[str, ...]
    image_column: int
    rows: list[tuple[str, ...]]
    lines: list[int]

    def locate(self, cell: str) -> str:
        """Return the URL of the file that a cell names, which is relative to the manifest's folder."""
        if "://" in cell:
            return files.absolute(cell)
        folder = files.parent(self.url)
        if files.is_remote(folder):
            return files.join(folder, cell.replace("\\", "/"))
        if "\\" in cell or not cell.isascii():
            # Typed on Windows, pasted from a page, or an accent that macOS stores as two characters.
            plain = cell.replace("\\", "/").replace("\xa0", " ")
            spellings = (cell, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD")))
            cell = next((name for name in spellings if os.path.lexists(os.path.join(folder, name))), cell)
        path = os.path.join(folder, cell)
        return path if ".." in cell else os.path.normpath(path)  # ".." after a link is not the folder above


def is_manifest(url: str) -> bool:
    """Tell a manifest by its extension."""
    return files.base_name(url).lower().rpartition(".")[2] in tables.SUFFIXES


def read_manifest(url: str) -> Manifest:
    """Read a CSV, TSV or Excel manifest, passing over titles above the header and empty rows."""
    url = files.absolute(url)
    try:
        return _parse(url)
    except FabcError as error:
        raise FabcError(f"{files.printable(url)}: {error}") from None


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Reduce a column's name to its letters and digits, so that "Patient ID" is "patient_id"."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _parse(url: str) -> Manifest:
    try:
        data = files.read_bytes(url)
    except OSError as error:
        raise FabcError(files.file_fault(error)) from None
    if not data:
        raise FabcError("the file is empty")
    header, numbered = _find_header(tables.read_tables(data))
    rows, lines = [], []
    for line, cells in numbered:
        row = [cell.strip().strip("\0") for cell in cells]
        if not any(row) or row == header:
            continue
        if any(row[len(header) :]):
            raise FabcError(
                f"row {line} has more cells than the header: name each column, and quote a cell that holds "
                "the separator"
            )
        # Interned, since eyes, visits and sizes repeat a million times.
        rows.append((*map(sys.intern, row[: len(header)]), *[""] * (len(header) - len(row))))
        lines.append(line)
    if rows and column_key(next(filter(None, rows[-1]))) in ("total", "totals", "grandtotal", "sum"):
        del rows[-1], lines[-1]
    if not rows:
        raise FabcError("the manifest has no rows under its header")
    kept = [index for index, name in enumerate(header) if name or any(row[index] for row in rows)]
    if len(kept) < len(header):
        rows = [tuple(row[index] for index in kept) for row in rows]
    columns = tuple(header[index] or f"column {index + 1}" for index in kept)
    if len(set(columns)) < len(columns):
        raise FabcError(f"two columns are named {max(columns, key=columns.count)!r}")
    return Manifest(url, columns, _image_column(columns, rows), rows, lines)


def _find_header(candidates: Iterator[tables.Table]) -> tuple[list[str], Iterator[tuple[int, Sequence[str]]]]:
    """Return the row that is most like a header, in any sheet or with any separator, and those after it."""
    found = []
    for table in candidates:
        top, fault = [], None
        try:
            for row in islice(table.rows, _HEADER_SEARCH_ROWS):
                top.append(row)
        except FabcError as error:  # counts only if this is the right separator
            fault = error
        scores = [_header_score(row) for _, row in top]
        if scores and max(scores)[0]:
            index = scores.index(max(scores))
            header = [" ".join(cell.split()) for cell in top[index][1]]
            found.append((max(scores), table.sheet, header, chain(top[index + 1 :], table.rows), fault))
    if not found:
        raise FabcError("no column is named 'image' (or 'file', 'filename' or 'path')")
    if len(sheets := [repr(sheet) for _, sheet, *_ in found if sheet]) > 1:
        raise FabcError(f"the sheets {' and '.join(sheets)} each list images: save one sheet as the manifest")
    _, _, header, rows, fault = max(found, key=lambda candidate: candidate[0])
    if fault:
        raise fault
    return header, rows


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
