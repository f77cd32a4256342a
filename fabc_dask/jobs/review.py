"""Look at finished results: the review page, overlays and OME-Zarr, which need the photographs again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.imaging.fov import find_fov
from fabc_dask.report.overlay import Preview, overlay, preview
from fabc_dask.runtime.batch.engine import SETTINGS
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.runtime.batch.tables import given_pixel_size
from fabc_dask.store.folder import Folder, Location
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.png import write_png
from fabc_dask.store.results import REPORT, SEGMENTED, file_name, read_mask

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


def draw_overlays(results: Location, sources: str | Sequence[str]) -> list[str]:
    """Draw the vessels of some rows on their photographs, in `results/overlays`. Return the files' paths."""
    folder, originals, paths = Folder.at(results), Originals(), []
    for row in _chosen(folder, sources):
        key = f"overlays/{file_name(row['name'])}.png"
        picture = overlay(originals.read(row).photograph, read_mask(folder, row))
        write_png(folder, key, np.ascontiguousarray(picture[..., ::-1]))
        paths.append(folder / key)
    return paths


def export(results: Location, sources: str | Sequence[str], out: Location) -> list[str]:
    """Write some rows' photographs and masks as OME-Zarr 0.5, one image each. Return the images' paths."""
    from fabc_dask.store.ome import write_ome_zarr

    folder, originals, paths = Folder.at(results), Originals(), []
    for row in _chosen(folder, sources):
        photograph, _, pixel_size_um = originals.read(row)
        paths.append(Folder.at(out) / f"{file_name(row['name'])}.ome.zarr")
        mask, size = read_mask(folder, row), given_pixel_size(row) or pixel_size_um
        write_ome_zarr(Folder(paths[-1]), row["name"], photograph, mask, size)
    return paths


def _chosen(folder: Folder, sources: str | Sequence[str]) -> Iterator[Row]:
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
