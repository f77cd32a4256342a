"""Draw a segmentation on its photograph."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fabc_dask.findings.drawing import Drawing, Marks, marks_of
from fabc_dask.findings.retina import Retina
from fabc_dask.imaging.scale import Window

VESSEL_COLOUR = (0, 255, 200)
OPACITY = 0.7
# Yellow and blue stay apart, and stand out from a red fundus, with any common colour blindness.
COLOURS = {
    "artery": (255, 235, 60),
    "vein": (30, 130, 255),
    "crossing": (255, 255, 255),
    "vessels": VESSEL_COLOUR,
    "left_out": (20, 20, 20),
    **dict.fromkeys(("disc", "fovea", "zones", "edges"), (255, 255, 255)),
}
MARK_NAMES = ("artery", "vein", "crossing", "vessels", "left_out")  # Of the marks from 1 up.


class Preview(NamedTuple):
    """A JPEG of a photograph, and a PNG of its vessels that is otherwise clear."""

    photograph: bytes
    vessels: bytes


def overlay(retina: Retina, drawing: Drawing | None = None) -> NDArray[np.uint8]:
    """Without a `drawing`, the retina's own vessels in one colour."""
    marks, disc, fovea = drawing or Drawing(marks_of(retina.vessels, None))
    picture, span = tint(retina, marks), max(cv2.boundingRect(retina.area.view(np.uint8))[2:])
    thickness = max(1, round(span / 500))
    if disc:
        cv2.polylines(
            picture, [np.rint(disc.outline).astype(np.int32)], True, COLOURS["disc"], thickness, cv2.LINE_AA
        )
    if fovea:
        at = round(fovea.x), round(fovea.y)
        cv2.drawMarker(picture, at, COLOURS["fovea"], cv2.MARKER_CROSS, max(5, span // 40), thickness)
    picture[~retina.area] = 0
    return picture


def tint(retina: Retina, marks: Marks) -> NDArray[np.uint8]:
    tinted, shown = retina.photograph.copy(), np.nonzero((marks > 0) & retina.area)
    colours = np.array([COLOURS[name] for name in MARK_NAMES])[marks[shown] - 1]
    tinted[shown] = (1 - OPACITY) * tinted[shown] + OPACITY * colours
    return tinted


def preview(retina: Retina, side: int) -> Preview:
    """The retina at up to `side` pixels across."""
    span = max(cv2.boundingRect(retina.area.view(np.uint8))[2:])
    window = Window.around(retina.area, span, min(span, side))
    picture = cv2.cvtColor(window.to_working(retina.photograph), cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    vessels, png = (
        Image.fromarray(cv2.convertScaleAbs(window.coverage(retina.vessels), alpha=3)),
        io.BytesIO(),
    )
    vessels.putpalette(VESSEL_COLOUR * 4)  # Four levels of opacity pack into two bits.
    opacities = bytes(round(255 * OPACITY * level / 3) for level in range(4))
    vessels.save(png, "PNG", transparency=opacities, compress_level=3)
    return Preview(jpeg.tobytes(), png.getvalue())
