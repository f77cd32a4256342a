"""Find the field of view (FOV): the part of a photograph that shows the retina."""

import cv2
import numpy as np

from fabc_dask.errors import ImageError


def find_fov(photograph: np.ndarray) -> np.ndarray:
    """Return the (H, W) boolean field of view of a uint8 (H, W, 3) RGB photograph."""
    if np.ptp(photograph, axis=(0, 1)).max() < 4:
        raise ImageError("the image is blank")
    points = cv2.findNonZero(cv2.medianBlur((photograph.max(axis=2) > 30).view(np.uint8), 5))
    if points is None:
        raise ImageError("the image is blank")
    fov = np.zeros(photograph.shape[:2], np.uint8)
    cv2.fillConvexPoly(fov, cv2.convexHull(points), 1)
    return fov.view(bool)


def fov_diameter(fov: np.ndarray) -> float:
    """Return the diameter in pixels of the camera's circle."""
    return float(max(fov.any(axis=0).sum(), fov.any(axis=1).sum()))
