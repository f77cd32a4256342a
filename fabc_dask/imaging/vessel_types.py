"""Arteries and veins as a plane of numbers, and how a picture of vessels marks them."""

import cv2
import numpy as np
from numpy.typing import NDArray

# The background is 0, and so is a vessel whose type nobody gave.
ARTERY, VEIN, CROSSING = 1, 2, 3
UNLABELLED = 4

# A channel is lit from this share of the brightest one. JPEG leaves thin lines only so pure.
_LIT = 0.7
# By the lit channels, red counting 1, green 2 and blue 4. Red over blue, magenta, is a crossing too.
_TYPE_OF_COLOUR = np.array([0, ARTERY, CROSSING, 0, VEIN, CROSSING, 0, 0], np.uint8)
_MIN_TYPE_SHARE = 0.02


def marked_types(pixels: np.ndarray, vessels: NDArray[np.bool_]) -> NDArray[np.uint8] | None:
    """The type of each pixel of `vessels`, from (H, W) or (H, W, C) `pixels`. None if they mark no types.

    Arteries are red or 1, veins blue or 2, and crossings green or 3. White, or 4, is a vessel of no type.
    A picture of one colour is a plain mask, so both arteries and veins must be there.
    """
    values = np.atleast_3d(pixels)[vessels]
    if not values.size or values.dtype == bool:
        return None
    colours = values[:, :3] if values.shape[1] >= 3 else values[:, :1]
    brightest = colours.max(axis=1)
    numbered = bool((colours == brightest[:, None]).all())
    if not numbered:
        found = _TYPE_OF_COLOUR[(colours >= _LIT * brightest[:, None]) @ np.array([1, 2, 4], np.uint8)]
    elif np.isin(brightest, (ARTERY, VEIN, CROSSING, UNLABELLED)).all():
        found = brightest.astype(np.uint8) % np.uint8(UNLABELLED)
    else:
        return None
    if min(np.mean(found == ARTERY), np.mean(found == VEIN)) < _MIN_TYPE_SHARE:
        return None
    types = np.zeros(vessels.shape, np.uint8)
    types[vessels] = found
    return None if numbered and _are_votes(types) else types


def touching(types: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """The pixels of veins that have an artery beside them."""
    beside = cv2.dilate((types == ARTERY).view(np.uint8), np.ones((3, 3), np.uint8))
    return np.asarray(beside.view(bool) & (types == VEIN))


def _are_votes(numbers: NDArray[np.uint8]) -> bool:
    """Several observers' masks added up hold 1 and 2 as well, but side by side along every vessel."""
    twos = numbers == VEIN
    rims = twos & ~cv2.erode(twos.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return bool(touching(numbers)[rims].mean() > 0.3)
