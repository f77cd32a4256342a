"""Line operators (Ricci and Perfetti 2007; Nguyen et al. 2013).

R_L is the largest mean along a centred digital line of L pixels, over 12 angles, minus the mean of the
W x W window. A line takes one pixel from each column, or each row if it is steep, so it holds every shorter
line at its angle, and one running sum serves all lengths.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fabc_dask.features.filtering import Plane
from fabc_dask.jit import kernel

ANGLES = 12


def _strides(reach: int, width: int) -> NDArray[np.int64]:
    """(step, angle): how far each line's pixel lies from its centre in a flat plane."""
    angles = np.arange(ANGLES) * np.pi / ANGLES
    direction = np.array([np.sin(angles), np.cos(angles)])
    steps = np.arange(reach + 1)[:, None, None] * (direction / np.abs(direction).max(axis=0))
    y, x = np.rint(steps).astype(np.int64).transpose(1, 0, 2)
    return y * width + x


def line_responses(
    plane: Plane, window: int, lengths: Sequence[int], weights: Plane, every: int = 1
) -> Plane:
    """(sum, y, x): for each row of `weights`, the weighted sum of R_L over `lengths`, which are odd.

    `plane` has a margin of `window // 2` that the result leaves out. Only `every` so many rows are made.
    """
    reach, plane = window // 2, np.ascontiguousarray(plane, np.float32)
    by_step = np.zeros((reach + 1, len(weights)), np.float32)
    by_step[np.array(lengths) // 2] = weights.T
    height, width = (side - 2 * reach for side in plane.shape)
    out = np.zeros((len(weights), -(-height // every), width), np.float32)
    _add_responses(plane, _strides(reach, plane.shape[1]), by_step, every, out)
    return out


@kernel
def _add_responses(plane: Plane, strides: NDArray[np.int64], weights: Plane, every: int, out: Plane) -> None:
    reach, width, flat = len(strides) - 1, out.shape[2], plane.ravel()
    sums, best = np.empty((ANGLES, width), np.float32), np.empty(width, np.float32)
    for row in range(out.shape[1]):
        mean = _window_mean(plane[row * every : row * every + 2 * reach + 1])
        at = (row * every + reach) * plane.shape[1] + reach
        for angle in range(ANGLES):  # Step 0 adds the centre twice.
            for x in range(width):
                sums[angle, x] = -flat[at + x]
        for step in range(reach + 1):
            best.fill(-np.inf)
            for angle in range(ANGLES):
                line, stride = sums[angle], strides[step, angle]
                ahead, behind = flat[at + stride :], flat[at - stride :]
                for x in range(width):
                    total = line[x] + (ahead[x] + behind[x])
                    line[x], best[x] = total, max(best[x], total)
            per_pixel = np.float32(1 / (2 * step + 1))
            for which in range(len(out)):
                weight, response = weights[step, which], out[which, row]
                if weight != 0:
                    for x in range(width):
                        response[x] += weight * (best[x] * per_pixel - mean[x])


@kernel
def _window_mean(rows: Plane) -> Plane:
    """The mean of each square window that is as tall as `rows`."""
    window = len(rows)
    columns, mean = np.zeros(rows.shape[1], np.float32), np.zeros(rows.shape[1] - window + 1, np.float32)
    for y in range(window):
        for x in range(columns.size):
            columns[x] += rows[y, x]
    for offset in range(window):
        shifted = columns[offset:]
        for x in range(mean.size):
            mean[x] += shifted[x] * np.float32(1 / window**2)
    return mean
