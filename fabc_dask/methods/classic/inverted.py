"""What the methods of Soares, Nguyen and Bankhead share: a plane with bright vessels, and its moments."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.border import extend_border
from fabc_dask.methods.protocol import Floats, Mask

RIM_PIXELS = 5
# Far below one grey level. A flat plane's rounding errors are not standardised into vessels.
SMALLEST_DEVIATION = 1e-4


def inverted_green(photograph: NDArray[np.uint8], fov: Mask) -> Floats:
    """One minus the green plane, extended past the rim of the field of view."""
    return extend_border(np.divide(255 - photograph[..., 1], 255, dtype=np.float32), fov, RIM_PIXELS)


def moments(plane: Floats, fov: Mask) -> tuple[float, float]:
    """The mean and standard deviation inside the field of view."""
    mean, deviation = cv2.meanStdDev(plane, mask=fov.view(np.uint8))
    return mean.item(), max(deviation.item(), SMALLEST_DEVIATION)


def standardised(plane: Floats, fov: Mask) -> Floats:
    mean, deviation = moments(plane, fov)
    return (plane - np.float32(mean)) * np.float32(1 / deviation)
