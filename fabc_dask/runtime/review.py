"""Look at finished results, for which the photographs are read again."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from fabc_dask.errors import FabcError
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.drawing import measured
from fabc_dask.findings.retina import NO_RETINA, Retina, retina_only
from fabc_dask.report.overlay import preview
from fabc_dask.runtime.batch.inputs import Input, Originals
from fabc_dask.runtime.batch.tables import results_layout
from fabc_dask.runtime.case import Case
from fabc_dask.runtime.progress import logger
from fabc_dask.store.corrected import kept_marks
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.result_files import PARQUET, PASSED_OVER, REPORT, SEGMENTED, read_mask
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.settings import segmentation_settings

PICTURES = 24
PICTURE_SIDES = 360, 1400  # In the gallery, and enlarged.
DRAWING_THREADS = 4


def write_report(ledger: Ledger) -> None:
    """Write the review page of a segmentation job from its tables, with pictures of its worst images."""
    from fabc_dask.report.review_page import Pictures, read_passed_over, review_page
    from fabc_dask.report.review_table import ReviewTable

    folder, originals, reviews = ledger.folder, Originals(), Reviews(ledger.folder).follow(ledger)

    def draw(row: Row | None) -> Pictures:
        assert row
        try:
            retina = _retina(reviews, row, originals.read(row))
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
) -> Iterator[tuple[Row, Retina, Anatomy, float | None]]:
    """For each of `sources`: its row, what may be shown of it, its anatomy as it was measured, and the pixel
    size that its file gives. The anatomy is not cut to the retina's area.
    """
    originals, (ledger, reviews) = Originals(), open_rows(folder)
    layout = results_layout(segmentation_settings(folder))
    for row in named_rows(ledger, sources):
        case, review = Case(folder, layout, row, originals), reviews.of(row)
        anatomy = case.drawing(review, review.correction).anatomy(case.anatomy, case.fov, case.diameter)
        if not case.retina.area.any():
            logger.warning("%s: %s, so its picture is black", row["name"], NO_RETINA)
        retina = case.retina._replace(vessels=anatomy.vessels & case.retina.area)
        yield row, retina, anatomy, case.original.pixel_size_um


def _retina(reviews: Reviews, row: Row, original: Input) -> Retina:
    """With the vessels that were measured."""
    review = reviews.of(row)
    name = review.correction.get("vessels")
    mask = measured(kept_marks(reviews.folder, review, name)) if name else read_mask(reviews.folder, row)
    return retina_only(original.photograph, mask, original.fov)


def open_rows(folder: Folder) -> tuple[Ledger, Reviews]:
    """Of a segmentation job, only to be read."""
    segmentation_settings(folder)
    return (ledger := Ledger(folder, SEGMENTED)), Reviews(folder).follow(ledger)


def named_rows(ledger: Ledger, sources: str | Sequence[str]) -> Iterator[Row]:
    """The rows of `sources`, which are all checked first."""
    folder = ledger.folder
    rows = {name: ledger.get(name) for name in ([sources] if isinstance(sources, str) else sources)}
    for name, row in rows.items():
        if row is None:
            raise FabcError(f"{folder.url} has no image {name!r}: give a name from the column `source`")
        if row["status"] != "ok":
            raise FabcError(f"{name} has no mask: {row.get('error') or 'it is not finished'}")
    return filter(None, rows.values())
