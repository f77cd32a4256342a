"""What the page may ask of a photograph, and what each correction does to its drawing."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from fabc_dask.anatomy.retina import Point
from fabc_dask.errors import FabcError
from fabc_dask.findings.drawing import MARKS, Drawing, mark_segments, paint, round_disc
from fabc_dask.findings.measurements import Measurements
from fabc_dask.review.finder import Query
from fabc_dask.runtime.case import Case

LONGEST_NOTE = 2000
SMALLEST_DISC = 0.02  # Of the field of view's diameter.

_Pixels = Annotated[float, Field(ge=-1e5, le=1e5)]
_Mark = Literal["erased", "artery", "vein", "vessels", "left_out"]


class Find(BaseModel):
    query: Query = Query()
    columns: Annotated[list[str], Field(max_length=500)] = []
    start: Annotated[int, Field(ge=0)] = 0
    count: Annotated[int, Field(ge=1, le=200)] = 48


class Look(BaseModel):
    source: str
    query: Query = Query()
    layers: list[Literal["vessels", "artery", "vein"]] = ["vessels", "artery", "vein"]
    drawn: bool = False


class Save(BaseModel):
    """`digest` and `revisions` say what the page showed. If that is no longer so, nothing is saved."""

    source: str
    digest: str
    revisions: dict[str, int | None]


class Decide(Save):
    decision: Literal["accepted", "rejected", ""]
    reason: Annotated[str, Field(max_length=200)] = ""
    note: Annotated[str, Field(max_length=LONGEST_NOTE)] = ""


class MarkSegments(BaseModel):
    action: Literal["segments"]
    segments: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
    revision: int | None  # Of the correction whose segments these are.
    mark: _Mark

    def apply(self, drawing: Drawing, found: Measurements) -> Drawing:
        if max(self.segments) >= len(found.segments):
            raise FabcError(f"there is no segment {max(self.segments)}")
        lines = np.split(found.centrelines, found.offsets[1:-1])
        widths = np.nan_to_num(found.segments["calibre_px"], nan=2)
        return drawing._replace(
            marks=mark_segments(drawing.marks, lines, widths, self.segments, MARKS[self.mark])
        )


class Stroke(BaseModel):
    action: Literal["stroke"]
    points: Annotated[list[tuple[_Pixels, _Pixels]], Field(min_length=1, max_length=10_000)]
    width: Annotated[float, Field(ge=1, le=1000)]
    mark: _Mark

    def apply(self, drawing: Drawing, case: Case) -> Drawing:
        within = case.retina.area & case.fov if MARKS[self.mark] else np.ones_like(case.fov)
        return drawing._replace(
            marks=paint(drawing.marks, np.array(self.points), self.width, MARKS[self.mark], within)
        )


class PlaceDisc(BaseModel):
    action: Literal["disc"]
    disc: tuple[_Pixels, _Pixels, _Pixels] | None

    def apply(self, drawing: Drawing, case: Case) -> Drawing:
        if self.disc is None:
            return drawing._replace(disc=None)
        x, y, diameter = (round(each, 2) for each in self.disc)
        if not SMALLEST_DISC <= diameter / case.diameter <= 1:
            raise FabcError(f"a disc of {diameter:.0f} px cannot be, in a field of {case.diameter:.0f} px")
        return drawing._replace(disc=round_disc(*_in_view(case, x, y), diameter))


class PlaceFovea(BaseModel):
    action: Literal["fovea"]
    fovea: tuple[_Pixels, _Pixels] | None

    def apply(self, drawing: Drawing, case: Case) -> Drawing:
        return drawing._replace(fovea=self.fovea and _in_view(case, *self.fovea))


class GoBack(BaseModel):
    action: Literal["undo", "automatic"]


Edit = MarkSegments | Stroke | PlaceDisc | PlaceFovea | GoBack


class Correct(Save):
    edit: Annotated[Edit, Field(discriminator="action")]


def _in_view(case: Case, x: float, y: float) -> Point:
    height, width = case.fov.shape
    if not (0 <= round(x) < width and 0 <= round(y) < height and case.fov[round(y), round(x)]):
        raise FabcError("that place is outside the field of view")
    return Point(round(x, 2), round(y, 2))
