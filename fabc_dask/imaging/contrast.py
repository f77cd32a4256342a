"""Even out lighting and contrast between photographs."""

import cv2
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]

LIGHTING_SIGMA = 16
DETAIL_SIGMAS = (1.4, 4.0)
# The mean absolute detail that a plane is given, near that of a well-exposed green plane.
STANDARD_DETAIL = 0.007
DARKEST = 2 / 255


def wide_blur(plane: np.ndarray, sigma: float) -> Plane:
    """A Gaussian blur, made on a coarse grid."""
    height, width = plane.shape
    step = max(1.0, sigma / 2)
    coarse = cv2.resize(plane, (int(width / step) + 1, int(height / step) + 1), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(cv2.GaussianBlur(coarse, (0, 0), sigma / step), (width, height)), np.float32)


def standardise(plane: Plane, fov: NDArray[np.bool_]) -> Plane:
    """Divide by the local brightness, then centre on 0.5 with a fixed amount of vessel-sized detail."""
    even = (plane + DARKEST) / (wide_blur(plane, LIGHTING_SIGMA) + DARKEST)
    fine, coarse = (cv2.GaussianBlur(even, (0, 0), sigma) for sigma in DETAIL_SIGMAS)
    detail = max(float(np.abs(fine - coarse)[fov].mean()), STANDARD_DETAIL / 20)
    return np.asarray((even - 1) * (STANDARD_DETAIL / detail) + 0.5, np.float32)
