"""Draw a segmentation on its photograph."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.scale import Window

VESSEL_COLOUR = (0, 255, 200)
OPACITY = 0.7
PREVIEW_SIDE = 640


class Preview(NamedTuple):
    """A small JPEG of a photograph, and a PNG of its vessels that is otherwise clear."""

    photograph: bytes
    vessels: bytes


def overlay(photograph: NDArray[np.uint8], mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    tinted = photograph.copy()
    tinted[mask] = (1 - OPACITY) * photograph[mask] + OPACITY * np.array(VESSEL_COLOUR)
    return tinted


def preview(photograph: NDArray[np.uint8], mask: NDArray[np.bool_], fov: NDArray[np.bool_]) -> Preview:
    """Only the field of view is shown: cameras burn patients' names into the corners."""
    span = max(cv2.boundingRect(fov.view(np.uint8))[2:])
    window = Window.around(fov, span, min(span, PREVIEW_SIDE))
    picture = window.to_working(photograph)[..., ::-1] * (window.coverage(fov) > 0.5)[..., None]
    vessels = np.full((*window.shape, 4), (*VESSEL_COLOUR[::-1], 0), np.uint8)
    vessels[..., 3] = np.rint(window.coverage(mask) * 5) * (255 * OPACITY / 5)  # Few levels pack well.
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return Preview(
        jpeg.tobytes(), cv2.imencode(".png", vessels, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes()
    )
