"""Take in the PNGs that were edited in another program, and measure again the corrections that need it."""

import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np

from fabc_dask.anatomy.artery_vein import type_vessels
from fabc_dask.errors import FabcError, ImageError
from fabc_dask.findings.drawing import Drawing, circle_of, disc_in, marks_of, measured, planes_of, round_disc
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.runtime.case import Case
from fabc_dask.runtime.progress import logger, progress
from fabc_dask.sources.decode.labels import vessels_in
from fabc_dask.store import corrected, png
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.result_files import file_name, png_key
from fabc_dask.store.results import Results
from fabc_dask.store.reviews import Correction, Review, Reviews

CORRECTABLE = ("mask", "label", "artery_vein", "disc")  # In the order in which their edits are applied.
THREADS = 4
_HAS_EDITS = "status = 'ok' AND instr(line, '\"edited\":')"


class Edit(NamedTuple):
    column: str
    key: str
    data: bytes
    is_of_copy: bool


def update_corrections(ledger: Ledger, layout: Results) -> None:
    """One that cannot be taken in or measured is named in a warning, and tried again by the next job."""
    reviews, originals = Reviews(ledger.folder).follow(ledger), Originals()
    with_history = (
        row for row in reviews.rows(ledger) if row["status"] == "ok" and reviews.of(row).latest("correction")
    )
    finished = list({row["id"]: row for row in chain(with_history, ledger.select(_HAS_EDITS))}.values())

    def update(row: Row) -> Correction | None:
        review = reviews.of(row)
        edits = sorted(_edits(ledger.folder, row, review), key=lambda edit: CORRECTABLE.index(edit.column))
        if not (edits or corrected.is_outdated(review.correction, layout.settings, row)):
            return None
        try:
            return _with_edits(Case(reviews.folder, layout, row, originals), review, edits)
        except FabcError as error:
            logger.warning("the correction of %s is not measured: %s", row["name"], error)
            return None

    count = 0
    if not finished:
        return
    with progress("corrections", len(finished)) as advance:
        pool = ThreadPoolExecutor(min(THREADS, os.cpu_count() or 1))
        try:
            for row, correction in zip(finished, pool.map(update, finished), strict=True):
                if correction:
                    reviews.add(reviews.of(row), correction)
                    count += 1
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    if count:
        logger.info("%d corrected photographs have been measured again", count)


def _edits(folder: Folder, row: Row, review: Review) -> Iterator[Edit]:
    taken, file = review.correction.get("taken", {}), file_name(row["name"])
    for column in set(row["values"].get("edited", ())).intersection(CORRECTABLE):
        data = folder.read(key := png_key(column, row["name"]))
        if data and corrected.content_name(data) != taken.get(column):
            yield Edit(column, key, data, is_of_copy=False)
    for column, data in corrected.edited_copies(folder, review, file).items() if review.entries else ():
        yield Edit(column, corrected.copy_key(column, file), data, is_of_copy=True)


def _with_edits(case: Case, review: Review, edits: list[Edit]) -> Correction:
    """Only the pixels that were changed in a file count, so that other corrections stay."""
    drawing, taken = case.drawing(review, review.correction), dict(review.correction.get("taken", {}))
    for column, key, data, is_of_copy in edits:
        name = f"{corrected.CORRECTED} {column}" if is_of_copy else column
        try:
            edited = _read(column, data, case.mask.shape)
        except ImageError as error:
            raise ImageError(f"{key}: {error}") from None
        if is_of_copy:
            copied = review.entries[corrected.last_copied(case.folder, review)["revision"]]
            before = planes_of(case.drawing(review, copied["correction"]))[column]
        elif column in taken:
            before = _read(column, corrected.kept(case.folder, review, taken[column]), edited.shape)
        else:
            before = planes_of(case.automatic)[column]
        drawing = _apply(case, drawing, column, edited, edited != before)
        taken[name] = corrected.keep(case.folder, review, data)
    correction, _ = case.correction(review, drawing)
    correction["taken"] = taken
    if not edits:  # It is the same correction, with other numbers.
        correction["undo"] = review.correction.get("undo")
    return correction


def _apply(case: Case, drawing: Drawing, column: str, edited: np.ndarray, differs: np.ndarray) -> Drawing:
    if not differs.any():
        return drawing
    if column == "disc":
        if np.array_equal(edited, planes_of(case.automatic)["disc"]):
            return drawing._replace(disc=case.automatic.disc)
        circle = circle_of(disc_in(edited))
        return drawing._replace(disc=round_disc(*circle) if circle else None)
    if column == "mask":  # What is added has the type that it had at first, or else the network's.
        vessels = np.where(differs, edited, measured(drawing.marks))
        types = None if case.anatomy.types is None else type_vessels(case.small, vessels, case.anatomy.disc)
        edited = np.where(case.mask & vessels, case.automatic.marks, marks_of(vessels, types))
    return drawing._replace(marks=np.where(differs, edited * case.fov, drawing.marks))


def _read(column: str, data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """As `planes_of` would give it. A colour is the type whose colour is nearest, and white is none."""
    from PIL import Image

    with Image.open(io.BytesIO(data)) as picture:
        if picture.size[::-1] != shape:
            raise ImageError(f"it is {picture.width} x {picture.height} pixels, not {shape[1]} x {shape[0]}")
        pixels = np.asarray(picture.convert("RGBA"))
    marked = vessels_in(pixels).mask
    if column in ("mask", "disc"):
        return marked
    colours = pixels[marked, :3].astype(np.float32)
    colours *= 255 / colours.max(axis=1, keepdims=True).clip(1)
    palette = np.frombuffer(png.PALETTES[column], np.uint8).reshape(-1, 3)[1:]
    marks = np.zeros(shape, np.uint8)
    marks[marked] = 1 + np.abs(colours[:, None] - palette).sum(axis=2).argmin(axis=1)
    return marks


def restore_edited(case: Case, review: Review, correction: Correction) -> dict[str, bytes]:
    """The automatic PNGs, by key, that must replace edited ones now that `correction` gives those edits up.

    The edits are in the review's history. The correction notes the replacements as taken in.
    """
    files, taken = {}, dict(correction.get("taken", {}))
    for column in set(taken).intersection(CORRECTABLE).difference(corrected.copied_columns(correction)):
        data = case.folder.read(key := png_key(column, case.row["name"]))
        if data and not png.is_sealed(data) and corrected.content_name(data) == taken[column]:
            files[key] = corrected.plane_bytes(column, planes_of(case.automatic)[column])
            taken[column] = corrected.keep(case.folder, review, files[key])
    correction["taken"] = taken
    return files
