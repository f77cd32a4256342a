"""The second table of measurements: a row for each photograph, region and kind of vessel."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fabc_dask.findings.columns import DETAIL_MEASURES, DETAILS, dtypes
from fabc_dask.store.folder import Folder
from fabc_dask.store.spreadsheet import write_csv_and_parquet

if TYPE_CHECKING:
    import pandas as pd

    from fabc_dask.findings.measurements import Measurements

CSV, PARQUET = "details.csv", "details.parquet"
VALUE = "details"  # Among a row's values.

_MEASURES = list(dtypes(DETAIL_MEASURES))
_GROUPS = list(dict.fromkeys((detail.region, detail.vessels) for detail in DETAILS))
_ROWS = [_GROUPS.index((detail.region, detail.vessels)) for detail in DETAILS]
_COLUMNS = [_MEASURES.index(detail.measure) for detail in DETAILS]


def packed(measurements: Measurements) -> dict[str, str]:
    """As a row's value. In JSON, so many named numbers would take ten times the room."""
    details = measurements.details.astype("<f4")
    return {VALUE: base64.b64encode(details.tobytes()).decode()} if np.isfinite(details).any() else {}


def write_details(folder: Folder, pieces: Iterator[pd.DataFrame], is_ascii: bool) -> None:
    """`pieces` have the columns `source` and `VALUE`, and are at least one."""
    write_csv_and_parquet(folder, CSV, PARQUET, map(_unpacked, pieces), is_ascii)


def _unpacked(images: pd.DataFrame) -> pd.DataFrame:
    import pandas as pd

    images = images[images[VALUE] != ""]
    values = np.frombuffer(b"".join(map(base64.b64decode, images[VALUE].tolist())), "<f4")
    cells = np.full((len(images), len(_GROUPS), len(_MEASURES)), np.nan, np.float32)
    cells[:, _ROWS, _COLUMNS] = values.reshape(len(images), len(DETAILS))
    image, group = np.nonzero(np.isfinite(cells).any(axis=2))
    table = pd.DataFrame(cells[image, group], columns=_MEASURES)
    groups = pd.DataFrame(_GROUPS, columns=["region", "vessels"], dtype="string")
    for name, column in ("vessels", groups["vessels"]), ("region", groups["region"]):
        table.insert(0, name, column.array.take(group))
    table.insert(0, "source", images["source"].array.take(image))
    return table
