"""Look at finished results, for which the photographs are read again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from fabc_dask.errors import FabcError
from fabc_dask.imaging.fov import find_fov
from fabc_dask.report.overlay import Preview, preview
from fabc_dask.runtime.batch.engine import SETTINGS
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.results import REPORT, SEGMENTED, read_mask

if TYPE_CHECKING:
    import pandas as pd

PICTURES = 24
DRAWING_THREADS = 4


def write_report(ledger: Ledger, table: pd.DataFrame) -> None:
    """Write the review page of a segmentation job, with pictures of its worst images."""
    from fabc_dask.report.review_page import review_page, worst_first

    originals, ranked = Originals(), worst_first(table)

    def draw(name: str) -> Preview | str:
        row = ledger.get(name)
        assert row
        try:
            photograph, fov, _ = originals.read(row)
            return preview(
                photograph, read_mask(ledger.folder, row), find_fov(photograph) if fov is None else fov
            )
        except Exception as error:  # The row is sound, whatever has become of its source or its storage.
            return str(error).removeprefix(f"{row['url']}: ").replace(row["url"], name)

    names = ranked["source"][ranked["status"] == "ok"].iloc[:PICTURES].tolist()
    with ThreadPoolExecutor(min(DRAWING_THREADS, os.cpu_count() or 1)) as pool:
        pictures = dict(zip(names, pool.map(draw, names), strict=True))
    ledger.folder.write(REPORT, review_page(ranked, pictures).encode())


def chosen_rows(folder: Folder, sources: str | Sequence[str]) -> Iterator[Row]:
    """The rows of `sources`, which are all checked first."""
    if (folder.read_json(SETTINGS) or {}).get("output") != "results":
        raise FabcError(f"{folder.url} is not the output of `fabc segment`")
    ledger = Ledger(folder, SEGMENTED)
    rows = {name: ledger.get(name) for name in ([sources] if isinstance(sources, str) else sources)}
    for name, row in rows.items():
        if row is None:
            raise FabcError(f"{folder.url} has no image {name!r}: give a name from the column `source`")
        if row["status"] != "ok":
            raise FabcError(f"{name} has no mask: {row.get('error') or 'it is not finished'}")
    return filter(None, rows.values())
