"""Draw a segmentation on its photograph."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fabc_dask.findings.retina import Retina
from fabc_dask.imaging.scale import Window

VESSEL_COLOUR = (0, 255, 200)
OPACITY = 0.7


class Preview(NamedTuple):
    """A JPEG of a photograph, and a PNG of its vessels that is otherwise clear."""

    photograph: bytes
    vessels: bytes


def overlay(retina: Retina) -> NDArray[np.uint8]:
    photograph, mask, _ = retina
    tinted = photograph.copy()
    tinted[mask] = (1 - OPACITY) * photograph[mask] + OPACITY * np.array(VESSEL_COLOUR)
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
