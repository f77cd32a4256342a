"""Draw a segmentation on its photograph."""

import numpy as np
from numpy.typing import NDArray

VESSEL_COLOUR = (0, 255, 200)
OPACITY = 0.7


def overlay(photograph: NDArray[np.uint8], mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    tinted = photograph.copy()
    tinted[mask] = (1 - OPACITY) * photograph[mask] + OPACITY * np.array(VESSEL_COLOUR)
    return tinted
