"""Draw photographs with their vessels, disc and fovea, in DIR/overlays."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.findings.retina import NO_RETINA
from fabc_dask.report import explanation
from fabc_dask.report.overlay import overlay
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.runtime.batch.selection import matching_rows, where_selectors
from fabc_dask.runtime.batch.tables import results_layout, why_outdated
from fabc_dask.runtime.case import Case
from fabc_dask.runtime.progress import logger, progress
from fabc_dask.runtime.review import DRAWING_THREADS, named_rows, open_rows
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import Conditions, InputFolder, RowNames, Written
from fabc_dask.sources.listing.manifest import column_key
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.png import write_png
from fabc_dask.store.result_files import overlay_key
from fabc_dask.store.settings import segmentation_settings


@command(says=lambda paths, _: "\n".join(paths))
def draw_overlays(
    results: InputFolder, sources: RowNames = (), *, where: Conditions | None = None, explain: bool = False
) -> Written:
    """Draw what was measured on each photograph, in the results' folder `overlays`.

    Arteries are yellow, and veins blue. Without sources or --where, all rows are drawn.

    Parameters
    ----------
    results : path
        The folder of a segmentation job.
    sources : str or list of str
        Names from the column `source`.
    where : dict, optional
        The rows that have this value in this column, in any letter case. Of several values for one
        column, any will do. Several columns must all match.
    explain : bool
        Draw instead how CRAE and CRVE came about: the zones, the chosen vessels and their edges.

    Returns
    -------
    list of str
        The files' paths. A row that was not named, and cannot be drawn, is in the list's `failures`.

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> fabc_dask.draw_overlays("results", "a.png")
    ['...overlays...a.png.png']
    >>> len(fabc_dask.draw_overlays("results", where={"status": "ok"}))
    2
    """
    folder, selectors = Folder.at(results), where_selectors(where or {})
    layout, originals = results_layout(segmentation_settings(folder)), Originals()
    if explain and (why := why_outdated(folder, layout)):
        raise FabcError(why)
    ledger, reviews = open_rows(folder)
    named = [row["name"] for row in named_rows(ledger, sources)]
    matching = matching_rows(layout.table(ledger, reviews), selectors, column_key) if selectors else ledger
    chosen = (row["name"] for row in (matching if selectors or not named else ()) if row["status"] == "ok")
    if not (names := dict.fromkeys([*named, *chosen])):
        raise FabcError(f"no finished row of {folder.url} matches, so nothing was drawn")

    def draw(row: Row) -> ImageError | None:
        try:
            case, review = Case(folder, layout, row, originals), reviews.of(row)
            if not case.retina.area.any():
                logger.warning("%s: %s, so its picture is black", row["name"], NO_RETINA)
            drawing = case.drawing(review, review.correction)
            if explain:
                anatomy, measurements, _ = case.examine(drawing)
                picture = explanation.explain(case.retina, anatomy, measurements)
            else:
                picture = overlay(case.retina, drawing)
            write_png(folder, overlay_key(row["name"]), np.ascontiguousarray(picture[..., ::-1]))
        except ImageError as error:
            return error
        return None

    paths, failures, rows = Written(), [], filter(None, map(ledger.get, names))
    threads = min(DRAWING_THREADS, os.cpu_count() or 1)
    with progress("overlay", len(names)) as advance, ThreadPoolExecutor(threads) as pool:
        for some in batched(rows, 4 * threads, strict=False):
            for row, error in zip(some, pool.map(draw, some), strict=True):
                if error and row["name"] in named:
                    raise error
                failures += [f"Failed: {row['name']}: {error}"] if error else []
                paths += [] if error else [folder / overlay_key(row["name"])]
                advance(1)
    paths.failures = failures
    return paths
