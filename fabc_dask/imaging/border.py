"""Extend a photograph past the rim of its field of view, so that filters do not see the rim."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel


def extend_border(plane: np.ndarray, fov: NDArray[np.bool_], erosion: int) -> NDArray[np.float32]:
    """Keep the field of view less `erosion` pixels of its rim, and grow that over the whole frame.

    It grows ring by ring, each new pixel the mean of its known neighbours (Soares et al. 2006).
    """
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * erosion + 1, 2 * erosion + 1))
    known = cv2.erode(fov.view(np.uint8), disc)
    if not known.any():
        known = fov.view(np.uint8)
    rings = cv2.distanceTransform(1 - known, cv2.DIST_C, 3).astype(np.uint16)
    outside = np.flatnonzero(rings)
    extended = np.array(plane, np.float32, order="C")
    _fill_rings(extended, rings, outside[np.argsort(rings.ravel()[outside], kind="stable")])
    return extended


@kernel
def _fill_rings(plane: NDArray[np.float32], rings: NDArray[np.uint16], order: NDArray[np.intp]) -> None:
    height, width = plane.shape
    for pixel in order:
        y, x = divmod(pixel, width)
        total, count = 0.0, 0
        for near_y in range(max(y - 1, 0), min(y + 2, height)):
            for near_x in range(max(x - 1, 0), min(x + 2, width)):
                if rings[near_y, near_x] < rings[y, x]:
                    total += plane[near_y, near_x]
                    count += 1
        plane[y, x] = total / count
