"""Ridge strength, averaged along straight lines. A faint vessel adds up along one, and noise does not."""

import numpy as np
from numpy.typing import NDArray

from fabc_dask.features.filtering import Plane, radius
from fabc_dask.features.scale_space import LXX, gaussian_jet
from fabc_dask.jit import kernel

STREAK_NAMES = ("short_streak", "long_streak", "mean_streak")
ANGLES, SIGMA = 12, 1.2
# A line has this many points on each side of the pixel, `STEP` pixels apart.
SHORT, LONG, STEP = 3, 6, 2
# Ridge strength counts up to this, so that a large vessel does not smear into its surroundings.
LIMIT = 0.25
REACH = radius(SIGMA) + LONG * STEP
STRIP_ROWS = 96


def streaks(plane: Plane, margin: int, out: Plane) -> None:
    """Fill `out` with `STREAK_NAMES` of the dark ridges: the best mean along a short and a long line, and the
    long lines' mean. They are in thirds of `LIMIT`, and 0 in a `margin` of at least `REACH`.
    """
    angles = np.arange(ANGLES) * np.pi / ANGLES
    sin, cos = np.sin(angles), np.cos(angles)
    across = np.column_stack([sin * sin, -2 * sin * cos, cos * cos]).astype(np.float32) / np.float32(LIMIT)
    distances, width = STEP * np.arange(1, LONG + 1), plane.shape[1] - 2 * (margin - LONG * STEP)
    strides = np.rint(np.outer(sin, distances)) * width + np.rint(np.outer(cos, distances))
    out[:] = 0
    for top in range(margin, len(plane) - margin, STRIP_ROWS):  # A strip stays in the processor's cache.
        bottom = min(top + STRIP_ROWS, len(plane) - margin)
        jet = np.empty((6, bottom - top + 2 * LONG * STEP, width), np.float32)
        gaussian_jet(plane[top - REACH : bottom + REACH], SIGMA, jet)
        _add_lines(jet[LXX:], across, strides.astype(np.int64), top, margin, out)


@kernel
def _add_lines(
    hessian: Plane, across: Plane, strides: NDArray[np.int64], top: int, left: int, out: Plane
) -> None:
    _, height, width = hessian.shape
    xx, xy, yy, one = hessian[0].ravel(), hessian[1].ravel(), hessian[2].ravel(), np.float32(1)
    ridge, sums = np.empty(xx.size, np.float32), np.empty(width - 2 * LONG * STEP, np.float32)
    for angle in range(ANGLES):
        a, b, c = across[angle]
        for i in range(ridge.size):
            ridge[i] = min(max(a * xx[i] + b * xy[i] + c * yy[i], -one), one)
        for y in range(height - 2 * LONG * STEP):
            at = (y + LONG * STEP) * width + LONG * STEP
            line = ridge[at:]
            for x in range(sums.size):
                sums[x] = line[x]
            for length, first, last in ((0, 0, SHORT), (1, SHORT, LONG)):
                for point in range(first, last):
                    ahead, behind = ridge[at + strides[angle, point] :], ridge[at - strides[angle, point] :]
                    for x in range(sums.size):
                        sums[x] += ahead[x] + behind[x]
                best, weight = out[length, top + y, left:], np.float32(3 / (2 * last + 1))
                for x in range(sums.size):
                    best[x] = max(best[x], weight * sums[x])
            mean = out[2, top + y, left:]
            for x in range(sums.size):
                mean[x] += np.float32(3 / (2 * LONG + 1) / ANGLES) * sums[x]
