"""What the networks see of a photograph: each colour against its surroundings, whatever the exposure."""

import cv2
import numpy as np
from numpy.typing import NDArray

FLAT = 128
# Added before the logarithm, so that the noise of a dark channel stays small.
_PEDESTAL = 6
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + _PEDESTAL)
_COARSE = 8


def relief(photograph: NDArray[np.uint8], fov: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """(H, W, 4) bytes that are `FLAT` outside the field of view.

    The first three are log red, green and blue, less their means over about 20 pixels around, and scaled to
    give every photograph a like contrast. The fourth is that mean of green, against the whole field's.
    """
    height, width = fov.shape
    inside = fov.view(np.uint8)
    # Alpha is 255 inside, so one blur gives the sums and their weights.
    colours = cv2.copyTo(cv2.cvtColor(photograph, cv2.COLOR_RGB2RGBA), inside)
    whole_cells = cv2.copyMakeBorder(colours, 0, -height % _COARSE, 0, -width % _COARSE, cv2.BORDER_CONSTANT)
    coarse = whole_cells
    for _ in range(3):
        coarse = cv2.resize(coarse, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    sums = cv2.GaussianBlur(coarse.astype(np.float32), (0, 0), 2.5)
    means = np.log(255 * sums / (sums[..., 3:] + 1e-3) + _PEDESTAL)

    middles = np.asarray(whole_cells[_COARSE // 2 :: _COARSE, _COARSE // 2 :: _COARSE], np.uint8)
    seen = middles[..., 3] > 0
    green = means[..., 1][seen]
    spread = np.median(np.abs(_LOGARITHM[middles[..., 1][seen]] - green)) if green.size else 0
    gain = np.float32(7 / (spread + 0.012))
    brightness = (40 + 32 * (means[..., 1] - (np.median(green) if green.size else 0))).clip(8, 127)

    offsets = FLAT - gain * means
    offsets[..., 3] = FLAT + brightness - gain * _LOGARITHM[255]
    fine = cv2.resize(offsets, whole_cells.shape[1::-1], interpolation=cv2.INTER_LINEAR)[:height, :width]
    planes = cv2.add(cv2.LUT(colours, gain * _LOGARITHM), fine, dtype=cv2.CV_8U)
    return np.asarray(cv2.copyTo(planes, inside, np.full_like(planes, FLAT)), np.uint8)
