"""Look at finished results, for which the photographs are read again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from fabc_dask.errors import FabcError
from fabc_dask.findings.retina import NO_RETINA, Retina, retina_only
from fabc_dask.report.overlay import preview
from fabc_dask.runtime.batch.inputs import Input, Originals
from fabc_dask.runtime.progress import logger
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.results import PARQUET, PASSED_OVER, REPORT, SEGMENTED, read_mask
from fabc_dask.store.settings import read_settings

PICTURES = 24
PICTURE_SIDES = 360, 1400  # In the gallery, and enlarged.
DRAWING_THREADS = 4


def write_report(ledger: Ledger) -> None:
    """Write the review page of a segmentation job from its tables, with pictures of its worst images."""
    from fabc_dask.report.review_page import Pictures, read_passed_over, review_page
    from fabc_dask.report.review_table import ReviewTable

    folder, originals = ledger.folder, Originals()

    def draw(row: Row | None) -> Pictures:
        assert row
        try:
            retina = _retina(folder, row, originals.read(row))
            small, large = PICTURE_SIDES
            return (preview(retina, small), preview(retina, large)) if retina.area.any() else NO_RETINA
        except Exception as error:  # The row is sound, whatever has become of its source or its storage.
            return str(error).removeprefix(f"{row['url']}: ").replace(row["url"], row["name"])

    with folder.reading(PASSED_OVER) as csv:
        passed_over = read_passed_over(csv)
    with folder.reading(PARQUET) as parquet:
        table = ReviewTable(parquet)
        names = table.worst_finished(PICTURES)
        with ThreadPoolExecutor(min(DRAWING_THREADS, os.cpu_count() or 1)) as pool:
            pictures = dict(zip(names, pool.map(draw, map(ledger.get, names)), strict=True))
        folder.write(REPORT, review_page(table, pictures, passed_over))


def chosen_retinas(
    folder: Folder, sources: str | Sequence[str]
) -> Iterator[tuple[Row, Retina, float | None]]:
    """For each of `sources`: its row, what may be shown of it, and the pixel size that its file gives."""
    originals = Originals()
    for row in _chosen_rows(folder, sources):
        original = originals.read(row)
        retina = _retina(folder, row, original)
        if not retina.area.any():
            logger.warning("%s: %s, so its picture is black", row["name"], NO_RETINA)
        yield row, retina, original.pixel_size_um


def _retina(folder: Folder, row: Row, original: Input) -> Retina:
    return retina_only(original.photograph, read_mask(folder, row), original.fov)


def _chosen_rows(folder: Folder, sources: str | Sequence[str]) -> Iterator[Row]:
    """The rows of `sources`, which are all checked first."""
    if (read_settings(folder) or {}).get("output") != "results":
        raise FabcError(f"{folder.url} is not the output of `fabc segment`")
    ledger = Ledger(folder, SEGMENTED)
    rows = {name: ledger.get(name) for name in ([sources] if isinstance(sources, str) else sources)}
    for name, row in rows.items():
        if row is None:
            raise FabcError(f"{folder.url} has no image {name!r}: give a name from the column `source`")
        if row["status"] != "ok":
            raise FabcError(f"{name} has no mask: {row.get('error') or 'it is not finished'}")
    return filter(None, rows.values())
