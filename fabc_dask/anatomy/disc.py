"""The outline of the optic disc."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.retina import DIAMETER, Point, Retina
from fabc_dask.imaging.relief import relief
from fabc_dask.networks.unet import UNet

# The network sees a square of SIZE pixels, which should be about SPAN discs across.
SIZE, SPAN = 128, 2
# The first square, as a share of the field's diameter. It holds the disc in fields of 20 to 60 degrees.
FIRST_SQUARE = 0.38
# An outline is given if this share of it is in view, and if its views overlap by this Dice.
IN_VIEW, AGREEMENT = 0.7, 0.85
# Added to the log-odds, so that on the training images the outlines are as large as the observers'.
OFFSET = 0.6
_FINE = 4
_SUBPIXEL_BITS = 4
_FLIPS = (np.s_[:, :], np.s_[::-1, ::-1], np.s_[::-1, :], np.s_[:, ::-1])


class Disc(NamedTuple):
    """In the photograph's pixels: (N, 2) points (x, y) around it, and the circle of its centre and area."""

    outline: NDArray[np.float64]
    centre: Point
    diameter: float

    def mask(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """True inside the outline, in a photograph of this height and width."""
        mask = np.zeros(shape[:2], np.uint8)
        # OpenCV also fills the pixels that the outline touches, so it is drawn half a pixel inward.
        spokes = self.outline - self.centre
        inward = self.outline - 0.5 * spokes / np.hypot(*spokes.T)[:, None].clip(1)
        cv2.fillPoly(mask, [np.rint(inward * 2**_SUBPIXEL_BITS).astype(np.int32)], [1], shift=_SUBPIXEL_BITS)
        return mask.view(bool)


def outline_disc(retina: Retina, near: Point | None, network: UNet | None = None) -> Disc | None:
    """The disc that is `near` a place in the photograph, as `find_landmarks` gives it, or None if unsure.

    The network draws a disc wherever it is pointed, so it cannot say alone that there is none.
    """
    if near is None:
        return None
    network = network or shipped.unet("disc")
    centre, side = Point(*retina.from_photograph(np.array(near))), FIRST_SQUARE * DIAMETER
    for flips in _FLIPS[:1], _FLIPS[:1], _FLIPS:
        picture, inside = retina.square(centre, side, SIZE)
        planes = relief(picture, inside)
        views = np.array([network(planes[flip])[0][flip] for flip in flips]) + OFFSET
        found = _largest_outline(views.mean(axis=0))
        if found is None:
            return None
        x, y = found.round().clip(0, SIZE - 1).astype(int).T
        outline = (found - (SIZE - 1) / 2) * side / SIZE + centre
        centre, diameter = _circle(outline)
        side = SPAN * diameter
    drawn, agreed = views > 0, views.mean(axis=0) > 0
    agreement = 2 * (drawn & agreed).sum() / (drawn.sum() + len(views) * agreed.sum())
    if inside[y, x].mean() < IN_VIEW or agreement < AGREEMENT:
        return None
    outline = retina.to_photograph(outline)
    return Disc(outline, *_circle(outline))


def _largest_outline(log_odds: np.ndarray) -> np.ndarray | None:
    """Evenly spaced points around the largest region, finer than the pixels."""
    fine = cv2.resize(cv2.GaussianBlur(log_odds, (0, 0), 1.5), None, fx=_FINE, fy=_FINE) > 0
    outlines, _ = cv2.findContours(fine.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(outlines, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < (_FINE * SIZE / 8) ** 2:
        return None
    return np.asarray((largest[::_FINE, 0] + 0.5) / _FINE - 0.5)


def _circle(outline: np.ndarray) -> tuple[Point, float]:
    moments = cv2.moments(outline.astype(np.float32))
    area = moments["m00"]
    return Point(moments["m10"] / area, moments["m01"] / area), 2 * math.sqrt(area / math.pi)
