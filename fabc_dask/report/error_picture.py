"""Draw where a mask and an observer agree and differ."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.findings.retina import Mask, retina_only

# Told apart also without red-green vision.
FOUND, MISSED, FALSE = (255, 255, 255), (60, 170, 255), (255, 140, 0)
WIDTH = 480
DIMMING = 0.6


def error_picture(photograph: NDArray[np.uint8], mask: Mask, truth: Mask, fov: Mask) -> np.ndarray:
    """The bytes of a small JPEG: the photograph in grey, under the found, missed and false vessels."""
    photograph, mask, area = retina_only(photograph, mask, fov)
    truth = truth & area
    picture = cv2.cvtColor(cv2.convertScaleAbs(photograph[..., 1], alpha=DIMMING), cv2.COLOR_GRAY2BGR)
    for where, colour in ((truth, MISSED), (mask, FALSE), (mask & truth, FOUND)):
        picture[where] = colour[::-1]
    zoom = min(1, WIDTH / max(mask.shape))
    small = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    full_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 70, *full_colour])[1]
