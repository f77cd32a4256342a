"""Find the text that a camera printed over the edge of the field of view, or inside it."""

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE = 800  # Text is looked for on a copy of about this size. Lengths below are on it.
STROKE, SPACING, LOWEST, HIGHEST = 15, 15, 4, 80
# How many grey levels ink is brighter than what lies around it. On the retina, exudates come close.
INK_OUTSIDE, INK_INSIDE = 50, 100
FEWEST_STROKES = 5


def lettered_rows(photograph: NDArray[np.uint8], fov: NDArray[np.bool_]) -> list[slice]:
    """The rows of each line of text that reaches `fov`.

    The whole rows, since on the retina the rest of a line may be too faint to find, and still legible.
    """
    step = max(1, round(max(fov.shape) / SIDE))
    inside = fov[::step, ::step]
    if np.median(photograph[::step, ::step, 1][~inside][::50].tolist() or 0) > 127:  # Dark ink on white.
        photograph = np.where(fov[..., None], photograph, ~photograph)
    # The brightest pixel of each block, which keeps thin strokes.
    small = cv2.dilate(photograph, np.ones((step, step)), anchor=(0, 0))[::step, ::step]
    red, green, blue = cv2.split(cv2.morphologyEx(small, cv2.MORPH_TOPHAT, np.ones((STROKE, STROKE))))
    pale = np.maximum(green, blue)
    ink = np.where(inside, pale > INK_INSIDE, np.maximum(red, pale) > INK_OUTSIDE)
    ink &= cv2.morphologyEx(inside.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((7, 7))) == 0  # The rim.
    lines = cv2.morphologyEx(ink.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, SPACING)))
    rows = []
    for left, top, width, height, area in cv2.connectedComponentsWithStats(lines)[2][1:].tolist():
        is_line = LOWEST <= height <= HIGHEST and width >= 1.5 * height and area >= 0.4 * width * height
        reaches = inside[top : top + height, max(left - height, 0) : left + width + height].any()
        box = photograph[top * step : (top + height) * step, left * step : (left + width) * step]
        if is_line and reaches and _strokes(box, step) >= FEWEST_STROKES:
            margin = height // 2 + 1  # For ascenders, descenders and accents.
            rows.append(slice(max(top - margin, 0) * step, (top + height + margin) * step))
    return rows


def _strokes(box: NDArray[np.uint8], step: int) -> float:
    """How many bright strokes the rows of a box cross. A notch, a reflex or the optic cup has one or two."""
    plane = cv2.morphologyEx(box, cv2.MORPH_TOPHAT, np.ones((1, STROKE * step))).max(axis=2)
    bright = plane > plane.max() / 2
    return float(np.quantile((bright[:, 1:] > bright[:, :-1]).sum(axis=1), 0.75))
