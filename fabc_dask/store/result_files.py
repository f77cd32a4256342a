"""What lies where in the output folder of `segment` or `measure`."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Iterable
from itertools import batched, chain
from typing import TYPE_CHECKING

import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.store import corrected, details, segments
from fabc_dask.store.arrays import ROWS_PER_CHUNK, plane
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.settings import RUN
from fabc_dask.store.spreadsheet import csv_bytes, csv_part

if TYPE_CHECKING:
    import pandas as pd


SEGMENTED = "results"  # The kind of journal.

ZARR, CSV, PARQUET = "results.zarr", "results.csv", "results.parquet"
PASSED_OVER, REPORT, SET_ASIDE = "passed_over.csv", "report.html", "set-aside"
# By the column that holds the path.
PNG_FOLDERS = {"mask": "masks", "probability": "probabilities", "artery_vein": "artery_vein", "disc": "discs"}
# Those that format 1 left to its users.
NEW_NAMES = (segments.PARQUET, details.CSV, details.PARQUET, corrected.CORRECTED, "artery_vein", "discs")
NAMES = (
    ZARR,
    CSV,
    PARQUET,
    PASSED_OVER,
    RUN,
    REPORT,
    segments.CSV,
    *NEW_NAMES,
    *PNG_FOLDERS.values(),
)

MASK = plane(f"{ZARR}/mask")

LONGEST_NAME_BYTES = 240
_UNFIT = re.compile(r"[\\:\x00-\x1f]")


def png_key(column: str, name: str) -> str:
    return f"{PNG_FOLDERS[column]}/{file_name(name)}.png"


def overlay_key(name: str) -> str:
    return f"overlays/{file_name(name)}.png"


def aside_key(file: str) -> str:
    return f"{SET_ASIDE}/{file}.edits"


def file_name(name: str) -> str:
    """The source's whole name, so that `a.1.jpg`, `a.2.jpg` and `a.1.tif` stay apart.

    A name that would leave the folder, or is too long, is cut down and marked with its hash.
    """
    parts = name.split("/")
    fits = len(name.encode()) <= 3 * LONGEST_NAME_BYTES and not _UNFIT.search(name)
    if not fits or any(part in ("", ".", "..") or len(part.encode()) > LONGEST_NAME_BYTES for part in parts):
        tail = re.sub(r"[^\w.-]", "_", parts[-1])[-50:]
        name = f"{hashlib.sha256(name.encode()).hexdigest()[:16]}-{tail}"
    return name


def read_mask(folder: Folder, row: Row) -> np.ndarray:
    if (mask := salvage_mask(folder, row)) is None:
        raise FabcError(f"the mask of {row['name']} is missing or damaged: run `fabc segment` again")
    return mask


def salvage_mask(folder: Folder, row: Row) -> np.ndarray | None:
    values, slot = row["values"], row["slot"]
    shape = (values["height"], values["width"])
    stored = folder.exists(MASK.file(slot))  # An empty mask has no file.
    mask = MASK.salvage(folder, shape, slot) if stored else np.zeros(shape, bool)
    return mask if mask is not None and values.get("mask_crc") in (None, mask_checksum(mask)) else None


def mask_checksum(mask: np.ndarray) -> int:
    return zlib.crc32(np.packbits(mask).data)


def write_passed_over(folder: Folder, lines: Iterable[tuple[str, str]]) -> None:
    """`lines` are each a name and a reason."""
    import pandas as pd

    def table(some: list[tuple[str, str]]) -> pd.DataFrame:
        return pd.DataFrame(some, columns=["name", "reason"], dtype="string")

    pieces = map(table, map(list, batched(lines, ROWS_PER_CHUNK, strict=False)))
    first = csv_bytes(next(pieces, table([])))
    folder.write(PASSED_OVER, chain([first], (csv_part(piece, header=False) for piece in pieces)))
