"""The few photographs that are open, each with its present drawing."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.findings.drawing import Drawing
from fabc_dask.findings.examine import Findings
from fabc_dask.findings.retina import NO_RETINA
from fabc_dask.review.edits import Edit, GoBack, MarkSegments
from fabc_dask.review.results import OpenResults
from fabc_dask.review.server import ConflictError
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.runtime.case import Case
from fabc_dask.store.ledger import Row
from fabc_dask.store.reviews import Correction, Review

OPEN_AT_ONCE = 3  # The last, this and the next. One of 8 megapixels takes about 100 MB.


class Recent[T]:
    """Unlike with `lru_cache`, a second thread waits for a value that is being made."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, Lock()
        self._values: dict[Hashable, Future[T]] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            known = self._values.pop(key, None)
            value = self._values[key] = known or Future()
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
        if not known:
            try:
                value.set_result(make())
            except Exception as error:
                with self._lock:
                    self._values.pop(key, None)
                value.set_exception(error)
        return value.result()


@dataclass
class Sheet:
    """A photograph with one revision of its corrections."""

    case: Case
    drawing: Drawing
    revision: int | None

    @cached_property
    def findings(self) -> Findings:
        return self.case.examine(self.drawing)


class Desk:
    def __init__(self) -> None:
        self._originals: tuple[OpenResults | None, Originals] = None, Originals()
        self._cases, self._sheets = Recent[Case](OPEN_AT_ONCE), Recent[Sheet](OPEN_AT_ONCE + 1)

    def version(self, results: OpenResults, row: Row) -> Hashable:
        """Changes with the row's photograph, also on the disk, and with its automatic result."""
        if row["status"] != "ok":
            raise ImageError(f"This photograph has failed: {row['error']}")
        if (listed := self._originals_of(results).locate(row)) is None:
            raise ImageError(
                f"The photograph is gone from {row['url']}, or cannot be reached. If it has moved, run "
                "`fabc segment` on its new place"
            )
        values = row["values"]
        return (
            row["id"],
            row["name"],
            listed["stamp"],
            *map(values.get, ("digest", "mask_crc", "definitions")),
        )

    def open(self, results: OpenResults, row: Row, *, drawn: bool) -> Case:
        """Without keeping it. If it is to be `drawn` on, its result is read beside the photograph."""
        case = Case(results.reviews.folder, results.layout, row, self._originals_of(results))
        with ThreadPoolExecutor(1) as pool:
            if drawn and case.layout.anatomy_columns:
                pool.submit(lambda: case.stored_anatomy)  # Whoever needs it meets its error again.
            if not case.retina.area.any():
                raise ImageError(f"Nothing is shown, since {NO_RETINA}")
        return case

    def case(self, results: OpenResults, row: Row) -> Case:
        return self._cases.get(self.version(results, row), lambda: self.open(results, row, drawn=True))

    def sheet(self, results: OpenResults, row: Row, ready: Sheet | None = None) -> Sheet:
        """`ready` is the sheet of a correction that has just been saved."""
        case, review = self.case(results, row), results.reviews.of(row)
        revision = review.revision("correction")
        return self._sheets.get(
            (id(case), revision),
            lambda: ready or Sheet(case, case.drawing(review, review.correction), revision),
        )

    def correct(self, results: OpenResults, row: Row, review: Review, edit: Edit) -> tuple[Correction, Sheet]:
        """Measure what an edit makes of a photograph. Neither is saved yet."""
        case, earlier = self.case(results, row), Correction(changed=[])
        if isinstance(edit, GoBack):
            if edit.action == "undo" and "undo" not in review.correction:
                raise FabcError("there is nothing to undo")
            if edit.action == "undo" and (revision := review.correction["undo"]) is not None:
                earlier = review.entries[revision]["correction"]
            drawing = case.drawing(review, earlier)
        elif isinstance(edit, MarkSegments):
            if edit.revision != (sheet := self.sheet(results, row)).revision:
                raise ConflictError("the vessels have changed since that one was chosen")
            drawing = edit.apply(sheet.drawing, sheet.findings.measurements)
        else:
            drawing = edit.apply(self.sheet(results, row).drawing, case)
        correction, findings = case.correction(review, drawing)
        if edit.action == "undo":
            del correction["undo"]
            if "undo" in earlier:
                correction["undo"] = earlier["undo"]
        sheet = Sheet(case, drawing, None)
        sheet.findings = findings
        return correction, sheet

    def _originals_of(self, results: OpenResults) -> Originals:
        """They remember the rows of stores, which may have changed with the results."""
        if self._originals[0] is not results:
            self._originals = results, Originals()
        return self._originals[1]
