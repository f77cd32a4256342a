"""The files of corrections, and what they change in the tables.

A review's own files are named by their content, and never change. The PNGs in `corrected` are copies of the
latest, for people and other programs.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.findings.columns import LANDMARKS, MEASURED, dtypes
from fabc_dask.findings.drawing import LEFT_OUT, Drawing, Marks, planes_of, round_disc
from fabc_dask.store import details, png
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.reviews import Correction, Review, Reviews
from fabc_dask.store.spreadsheet import csv_bytes

if TYPE_CHECKING:
    from fabc_dask.store.result_tables import ResultTables

CORRECTED = "corrected"
LABELS = f"{CORRECTED}/labels.csv"
# By column.
COPIES = {"mask": "masks", "artery_vein": "artery_vein", "disc": "discs", "label": "labels"}
NOT_MEASURED = dict.fromkeys([*dtypes(LANDMARKS, MEASURED), details.VALUE])
_COPIED = "copied.json"
_GREYS = bytes(mark for mark in range(LEFT_OUT + 1) for _ in "rgb")


def copy_key(column: str, file: str) -> str:
    """`file` is the row's `file_name`."""
    return f"{CORRECTED}/{COPIES[column]}/{file}.png"


def content_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def keep(folder: Folder, review: Review, data: bytes) -> str:
    """Store a file of a review, and return its name."""
    folder.write(review.file_key(name := content_name(data)), data)
    return name


def kept(folder: Folder, review: Review, name: str) -> bytes:
    data = folder.read(key := review.file_key(name))
    if data is None or content_name(data) != name:
        raise FabcError(
            f"{folder / key} is missing or damaged, and held a person's correction: restore it from a "
            "backup, or go back to the automatic result in `fabc review`"
        )
    return data


def keep_marks(folder: Folder, review: Review, marks: Marks) -> str:
    return keep(folder, review, png.png_bytes(marks, _GREYS))


def kept_marks(folder: Folder, review: Review, name: str) -> Marks:
    return np.asarray(cv2.imdecode(np.frombuffer(kept(folder, review, name), np.uint8), cv2.IMREAD_GRAYSCALE))


def copied_columns(correction: Correction) -> list[str]:
    return ["mask", "artery_vein", "label"] * ("vessels" in correction) + ["disc"] * ("disc" in correction)


def basis(settings: Mapping[str, Any], row: Row) -> str:
    """A hash of all that a corrected row's numbers depend on, besides its pixels and the correction."""
    own = [row["values"].get(name) for name in ("file_pixel_size", "fov_digest", "mask_crc")]
    return content_name(json.dumps([settings.get("definitions"), *own]).encode())


def is_outdated(correction: Correction, settings: Mapping[str, Any], row: Row) -> bool:
    return "basis" in correction and correction["basis"] != basis(settings, row)


def reviewed_values(reviews: Reviews, row: Row, layout: ResultTables) -> dict[str, Any]:
    """What a table lays over a row's automatic values."""
    values: dict[str, Any] = {}
    if "values" in row and (review := reviews.of(row)).entries:
        decision, correction = review.decision, review.correction
        values = {
            **(
                NOT_MEASURED
                if is_outdated(correction, layout.settings, row)
                else correction.get("values", {})
            ),
            **{column: copy_key(column, layout.file_of(row)) for column in copied_columns(correction)},
            "decision": decision["decision"],
            "decision_reason": decision["reason"],
            "decision_note": decision["note"],
            "corrected": "; ".join(correction["changed"]),
            "reviewed_at": "" if review.is_blank else review.time,
        }
    if earlier := reviews.set_aside(row):
        last = max(earlier, key=lambda review: review.time)
        what = " and ".join(
            filter(None, [last.decision["decision"], "corrected" * bool(last.correction["changed"])])
        )
        values["set_aside"] = (
            f"the photograph has changed since it was {what or 'given a note'} at {last.time}"
        )
    return values


def last_copied(folder: Folder, review: Review) -> dict[str, Any]:
    """The `revision` that was last copied, and by column the `stamps` and `contents` of its copies."""
    with suppress(ValueError, TypeError):
        return {"stamps": {}, "contents": {}} | json.loads(folder.read(review.file_key(_COPIED)) or b"")
    return {"stamps": {}, "contents": {}}


def edited_copies(folder: Folder, review: Review, file: str) -> dict[str, bytes]:
    """By column: the copies that were changed in another program, and have not been taken in."""
    copied, taken, edited = last_copied(folder, review), review.correction.get("taken", {}), {}
    for column, stamp in copied["stamps"].items():
        if folder.stamp(key := copy_key(column, file)) != stamp and (data := folder.read(key)):
            known = copied["contents"][column], taken.get(f"{CORRECTED} {column}")
            if content_name(data) not in known and png.decode_png(data) is not None:
                edited[column] = data
    return edited


def write_copies(ledger: Ledger, reviews: Reviews, layout: ResultTables) -> None:
    """Bring the folder `corrected` up to date, with a manifest of its labels for `fabc ingest`."""
    import pandas as pd

    folder, labelled = ledger.folder, []
    for row in reviews.rows(ledger):
        file, review = layout.file_of(row), reviews.of(row) if "values" in row else None
        if review and review.latest("correction"):
            _copy(folder, review, row, layout)
            if "vessels" in review.correction and review.decision["decision"] != "rejected":
                label = copy_key("label", file).removeprefix(f"{CORRECTED}/")
                labelled.append(
                    {"image": row["url"], "label": label, "subject": layout.subject(row["columns"])}
                )
        elif row["status"] != "pending" and reviews.set_aside(row):
            for column in COPIES:
                png.remove_png(folder, copy_key(column, file))
    if labelled:
        folder.write(LABELS, csv_bytes(pd.DataFrame(labelled, dtype="string")))
    elif reviews.journal.numbers:
        folder.remove(LABELS)


def _copy(folder: Folder, review: Review, row: Row, layout: ResultTables) -> None:
    file, entry, copied = layout.file_of(row), review.latest("correction"), last_copied(folder, review)
    assert entry
    columns = copied_columns(review.correction)
    stamps = {column: folder.stamp(copy_key(column, file)) for column in columns}
    if (copied.get("revision"), copied["stamps"]) == (entry["revision"], stamps):
        return
    if edited_copies(folder, review, file):  # The next `fabc segment` takes them in.
        return
    folder.remove(review.file_key(_COPIED))  # After a kill, what is written here must not pass for an edit.
    correction, shape = review.correction, (row["values"]["height"], row["values"]["width"])
    marks = (
        kept_marks(folder, review, correction["vessels"])
        if "vessels" in correction
        else np.zeros(shape, np.uint8)
    )
    circle = correction.get("disc")
    planes, contents = planes_of(Drawing(marks, round_disc(*circle) if circle else None)), {}
    for column in COPIES:
        key = copy_key(column, file)
        if column not in copied["stamps"]:  # It may be somebody's own file.
            layout.make_way(folder, key)
        if column in columns:
            folder.write(key, data := plane_bytes(column, planes[column]))
            stamps[column], contents[column] = folder.stamp(key), content_name(data)
        else:
            folder.remove(key)
            folder.prune(key)
    folder.write_json(
        review.file_key(_COPIED), {"revision": entry["revision"], "stamps": stamps, "contents": contents}
    )


def plane_bytes(column: str, plane: np.ndarray) -> bytes:
    return png.png_bytes(plane, png.PALETTES.get(column, b""))
