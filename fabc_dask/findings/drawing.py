"""The part of an anatomy that a person can correct, and the ways of correcting it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy.disc import Disc
from fabc_dask.anatomy.landmarks import CENTRED
from fabc_dask.anatomy.retina import Point
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.imaging.vessel_types import ARTERY, CROSSING, UNLABELLED, VEIN

Marks = NDArray[np.uint8]
Mask = NDArray[np.bool_]

# A pixel's mark is 0, a type, or this: a vessel that a person does not want measured.
LEFT_OUT = UNLABELLED + 1
MARKS = {"erased": 0, "artery": ARTERY, "vein": VEIN, "vessels": UNLABELLED, "left_out": LEFT_OUT}
_SUBPIXEL_BITS = 3


class Drawing(NamedTuple):
    """In the photograph's own pixels. None is out of view."""

    marks: Marks
    disc: Disc | None = None
    fovea: Point | None = None

    @classmethod
    def of(cls, anatomy: Anatomy) -> Drawing:
        return cls(marks_of(anatomy.vessels, anatomy.types), anatomy.disc, anatomy.fovea)

    def changes(self, automatic: Drawing) -> list[str]:
        """What differs, by the names of the columns that it belongs to."""
        differ = np.flatnonzero(self.marks != automatic.marks)
        now, before = self.marks.ravel()[differ], automatic.marks.ravel()[differ]
        is_retyped = measured(now) & measured(before)
        found = {
            "mask": not is_retyped.all(),
            "artery_vein": is_retyped.any(),
            "disc": circle_of(self.disc) != circle_of(automatic.disc),
            "fovea": self.fovea != automatic.fovea,
        }
        return [name for name, differs in found.items() if differs]

    def anatomy(self, automatic: Anatomy, fov: Mask, diameter: float) -> Anatomy:
        """The anatomy to measure. The eye's side and the centring follow a landmark that was moved."""
        types = types_of(self.marks)
        has_types = automatic.types is not None or types.any()
        anatomy = automatic._replace(vessels=measured(self.marks), types=types if has_types else None)
        has_same_disc = circle_of(self.disc) == circle_of(automatic.disc)
        if has_same_disc and self.fovea == automatic.fovea:
            return anatomy
        near_disc = automatic.near_disc if has_same_disc else None
        disc, fovea, side = self.disc.centre if self.disc else near_disc, self.fovea, automatic.side
        x, y, width, height = cv2.boundingRect(fov.view(np.uint8))
        middle = x + (width - 1) / 2, y + (height - 1) / 2
        gaps = {name: math.dist(at, middle) for name, at in (("disc", disc), ("macula", fovea)) if at}
        centring = min(
            (name for name in gaps if gaps[name] <= CENTRED * diameter), key=gaps.__getitem__, default=None
        )
        if disc and fovea:
            side, centring = "right" if disc.x > fovea.x else "left", centring or "other"
        return anatomy._replace(
            disc=self.disc, fovea=fovea, side=side, centring=centring, near_disc=near_disc
        )


def marks_of(vessels: Mask, types: Marks | None) -> Marks:
    marks = vessels.view(np.uint8) * np.uint8(UNLABELLED)
    if types is not None:
        cv2.copyTo(types, types, marks)
    return marks


def measured(marks: Marks) -> Mask:
    return (marks > 0) & (marks != LEFT_OUT)


def types_of(marks: Marks) -> Marks:
    return marks * (marks <= CROSSING).view(np.uint8)


def planes_of(drawing: Drawing) -> dict[str, np.ndarray]:
    """By column. A `label` also has the vessels that are left out of the measurements."""
    marks, disc, _ = drawing
    return {
        "mask": (vessels := measured(marks)),
        "artery_vein": marks * vessels,
        "label": np.minimum(marks, UNLABELLED),
        "disc": disc.mask(marks.shape) if disc else np.zeros(marks.shape, bool),
    }


def circle_of(disc: Disc | None) -> list[float] | None:
    """x, y and diameter."""
    return disc and [float(each) for each in (*disc.centre, disc.diameter)]


def disc_in(plane: np.ndarray) -> Disc | None:
    """The largest region of a plane of bytes or booleans, whether it is filled or only outlined."""
    left, top, width, height = cv2.boundingRect(pixels := plane.view(np.uint8))
    if not width:
        return None
    box = np.ascontiguousarray(pixels[top : top + height, left : left + width])
    outline = max(cv2.findContours(box, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    y, x = np.nonzero(cv2.drawContours(np.zeros_like(box), [outline], -1, [1], cv2.FILLED))
    centre = Point(round(left + x.mean().item(), 2), round(top + y.mean().item(), 2))
    return Disc(
        outline[:, 0] + np.array([left, top], float), centre, round(2 * math.sqrt(len(x) / math.pi), 2)
    )


def round_disc(x: float, y: float, diameter: float) -> Disc:
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    return Disc(
        np.column_stack([np.cos(angles), np.sin(angles)]) * diameter / 2 + (x, y), Point(x, y), diameter
    )


def paint(marks: Marks, points: np.ndarray, width: float, mark: int, within: Mask) -> Marks:
    """A stroke of a round brush through (N, 2) `points`."""
    painted = marks.copy()
    painted[_strokes(marks.shape, [points], [width]) & within] = mark
    return painted


def mark_segments(
    marks: Marks, lines: Sequence[np.ndarray], widths: np.ndarray, chosen: Sequence[int], mark: int
) -> Marks:
    """Mark the vessel pixels that lie nearer to a `chosen` centreline than to any other.

    A crossing stays as it is, except that a vessel which is taken away leaves the other whole.
    """
    from scipy.spatial import KDTree

    is_chosen = np.isin(np.arange(len(lines)), chosen)
    own, others = ([lines[i] for i in np.flatnonzero(flags).tolist()] for flags in (is_chosen, ~is_chosen))
    # A mask may be drawn much wider than the vessel is measured.
    reach = 3 * widths[is_chosen] + max(marks.shape) / 200
    near = _strokes(marks.shape, own, reach.tolist()) & measured(marks)
    if mark in (ARTERY, VEIN):
        near &= marks != CROSSING
    else:
        near &= ~_strokes(marks.shape, others, (widths[~is_chosen] + 1).tolist())
    y, x = np.divmod(np.flatnonzero(near), marks.shape[1])
    _, nearest = KDTree(np.concatenate([*own, *others]), balanced_tree=False).query(np.column_stack([x, y]))
    is_own = nearest < sum(map(len, own))
    marked = marks.copy()
    marked[y[is_own], x[is_own]] = mark
    return marked


def _strokes(shape: tuple[int, ...], lines: Sequence[np.ndarray], widths: Sequence[float]) -> Mask:
    plane = np.zeros(shape, np.uint8)
    for line, width in zip(lines, widths, strict=True):
        points = np.rint(np.concatenate([line, line[-1:]]) * 2**_SUBPIXEL_BITS).astype(np.int32)
        # OpenCV's thick lines come out a pixel wider than is asked for.
        cv2.polylines(plane, [points], False, [1], max(1, round(width) - 1), shift=_SUBPIXEL_BITS)
    return plane.view(bool)
