"""Reading what earlier releases wrote. A job writes the present format before it deletes the earlier one."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import numpy as np

from fabc_dask.store import urls
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.journal import Journal, decode, encode

if TYPE_CHECKING:
    from fabc_dask.store.ledger import Ledger

KEPT_COLUMNS = f"{JOB}/kept-columns.json"

# The columns of format 1. A manifest's column of any other name keeps it, though we have come to use it.
COLUMNS_OF_FORMAT_1 = frozenset(
    """source status error mask probability quality quality_reasons quality_score vessel_density
    fractal_dimension calibre_px calibre_fov calibre_um tortuosity squared_curvature_px curvature_fov
    vessel_length_px vessel_length_fov branch_points height width fov_diameter digest""".split()  # noqa: SIM905
)
SEGMENT_OF_FORMAT_1 = np.dtype(
    [
        (name, "<f4")
        for name in """start_x start_y end_x end_y length_px tortuosity squared_curvature_px calibre_px
        calibre_um""".split()  # noqa: SIM905
    ]
)


def upgrade_row(line: bytes) -> bytes | None:
    """A row of format 1 had no checksum, went by its name, and kept its slot for good."""
    try:
        row = json.loads(line)
        if "id" in row or "crc" in row or not {"name", "stamp", "columns"} <= row.keys():
            return None
        row = {"id": int(row["slot"]), **row, "url": urls.identity(row["url"])}
        for column in ("mask", "probability"):  # They follow from the name.
            row.get("values", {}).pop(column, None)
        if row["status"] == "withdrawn":
            row["status"] = "dropping"
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return None
    return encode(row)


def migrate(ledger: Ledger) -> None:
    """Bring an output of format 1 up to date. It can be interrupted anywhere, and then begins again."""
    folder = ledger.folder
    if ledger.journal.upgraded and ledger.journal.kind == "results" and not folder.exists(KEPT_COLUMNS):
        given = ledger.sql.execute("SELECT DISTINCT key FROM rows, json_each(line, '$.columns')")
        folder.write_json(KEPT_COLUMNS, sorted({name for (name,) in given} - COLUMNS_OF_FORMAT_1))
    # A store's features had a journal of their own, which named each image's lease.
    features = Journal(folder, "features", upgrade_row)
    latest = {row["name"]: row for row in map(decode, features.lines())} if ledger.journal.upgraded else {}
    for name, row in latest.items():
        image = ledger.get(name)
        if image and image["status"] == row["status"] == "ok" and row["stamp"] == f"{image.get('lease')} ok":
            sizes = {"y": image["values"]["height"], "x": image["values"]["width"]}
            ledger.put({**image, "values": {**image["values"], **sizes, "features": "unchecked"}})
    if ledger.journal.upgraded:
        ledger.compact()
    if features.numbers:
        folder.remove(features.key)


def kept_columns(folder: Folder) -> list[str]:
    """The manifest's columns that a released folder had, and whose names we did not use then."""
    return folder.read_json(KEPT_COLUMNS) or []
