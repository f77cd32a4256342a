"""The output folder of a segmentation job."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.store.arrays import GroupWriter, plane
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.png import remove_png, write_png
from fabc_dask.store.segments import SEGMENTS
from fabc_dask.store.spreadsheet import csv_bytes

if TYPE_CHECKING:
    import pandas as pd

SEGMENTED = "results"  # The kind of record.

ZARR, CSV, PARQUET = "results.zarr", "results.csv", "results.parquet"
PASSED_OVER, RUN, REPORT = "passed_over.csv", "run.json", "report.html"
PNG_FOLDERS = {"mask": "masks", "probability": "probabilities"}  # By the column that holds the path.
NAMES = (ZARR, CSV, PARQUET, PASSED_OVER, RUN, REPORT, SEGMENTS, *PNG_FOLDERS.values())

MASK = plane(f"{ZARR}/mask")

LONGEST_NAME_BYTES = 240


def png_key(column: str, name: str) -> str:
    return f"{PNG_FOLDERS[column]}/{file_name(name)}.png"


def file_name(name: str) -> str:
    """The source's whole name, so that `a.1.jpg`, `a.2.jpg` and `a.1.tif` stay apart.

    A name that would leave the folder, or is too long, is cut down and marked with its hash.
    """
    parts = name.split("/")
    fits = len(name.encode()) <= 3 * LONGEST_NAME_BYTES and not re.search(r"[\\:\x00-\x1f]", name)
    if not fits or any(part in ("", ".", "..") or len(part.encode()) > LONGEST_NAME_BYTES for part in parts):
        tail = re.sub(r"[^\w.-]", "_", parts[-1])[-50:]
        name = f"{hashlib.sha256(name.encode()).hexdigest()[:16]}-{tail}"
    return name


def write_result(
    folder: Folder, slot: int, name: str, mask: np.ndarray, pngs: Mapping[str, np.ndarray]
) -> dict[str, str]:
    """Write one image's mask and PNG files. Return the files' paths, by column."""
    keys = {column: png_key(column, name) for column in pngs}
    for column, pixels in pngs.items():
        write_png(folder, keys[column], pixels)
    MASK.write(folder, mask, slot)
    return keys


def erase_result(folder: Folder, slot: int, name: str) -> None:
    folder.remove(MASK.file(slot))
    for column in PNG_FOLDERS:
        remove_png(folder, png_key(column, name))


def read_mask(folder: Folder, row: Row) -> np.ndarray:
    shape = (row["values"]["height"], row["values"]["width"])
    stored = folder.exists(MASK.file(row["slot"]))  # An empty mask has no file.
    return MASK.read(folder, shape, row["slot"]) if stored else np.zeros(shape, bool)


def write_zarr(folder: Folder, table: pd.DataFrame, run: Mapping[str, Any]) -> None:
    """Write the metadata and the columns. `table` has a row for each slot."""
    group = GroupWriter("source", "results", run, prefix=f"{ZARR}/")
    group.add_pixels(MASK, (len(table), *(int(table[side].fillna(0).max()) for side in ("height", "width"))))
    group.add_table(table.rename(columns={column: f"{column}_path" for column in PNG_FOLDERS}))
    group.write(folder)


def settled(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"].isin(["ok", "failed"])]


def write_tables(folder: Folder, table: pd.DataFrame, passed_over: Sequence[tuple[str, str]]) -> None:
    import pandas as pd

    rows = settled(table)
    folder.write(PARQUET, rows.to_parquet(index=False))
    folder.write(
        PASSED_OVER, csv_bytes(pd.DataFrame(passed_over, columns=["name", "reason"], dtype="string"))
    )
    folder.write(CSV, csv_bytes(rows))
