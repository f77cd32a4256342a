"""One-dimensional filters that make one row of output at a time, so that the passes meet in the cache.

The plane is flat, which lets a stride of 1, of its width or of its width plus 1 filter along a row, a column
or a diagonal. Taps run from the centre outward: `taps[k]` weighs the two pixels `k` strides away.

No filter extends the border. It returns the middle of a plane that has a margin, so a pixel's value is the
same, bit for bit, in any tile that holds it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel

Plane = NDArray[np.float32]
Shape = tuple[int, int]

TAPS_PER_SWEEP = 4


def radius(sigma: float, truncate: float = 3.6) -> int:
    """The reach of a Gaussian's taps: at least `truncate` widths, in whole sweeps."""
    return TAPS_PER_SWEEP * math.ceil(truncate * sigma / TAPS_PER_SWEEP)


def gaussian_taps(sigma: float, reach: int) -> Plane:
    """Three rows of taps: a unit-area Gaussian, its first derivative (odd) and its second."""
    distance = np.arange(reach + 1)
    variance = sigma**2
    if variance < 0.5:
        # Samples of so narrow a Gaussian would have too small a variance.
        narrow = np.zeros((3, max(reach + 1, 2)), np.float32)
        narrow[:, :2] = np.array([[1 - variance, variance / 2], [0, 0.5], [-2, 1]])
        return narrow[:, : reach + 1].copy()
    taps = np.exp(-(distance**2) / (2 * variance))
    taps /= 2 * taps.sum() - taps[0]
    # The taps' own variance, unlike the nominal one, makes a flat plane's curvature zero.
    curvature = (distance**2 - 2 * (taps * distance**2).sum()) / variance**2
    return np.array([taps, taps * distance / variance, taps * curvature], np.float32)


def centre(planes: np.ndarray, shape: Shape) -> Plane:
    """A view of the middle of the last two axes."""
    top, left = (planes.shape[-2] - shape[0]) // 2, (planes.shape[-1] - shape[1]) // 2
    return planes[..., top : top + shape[0], left : left + shape[1]]


@kernel
def corner(plane: Plane, height: int, width: int, reach_y: int, reach_x: int) -> int:
    """Where the middle `height` by `width` pixels start in the flat plane, given that the margin suffices."""
    top, left = (plane.shape[0] - height) // 2, (plane.shape[1] - width) // 2
    if top < reach_y or left < reach_x:
        raise ValueError("the plane's margin is narrower than the filter's reach")
    return top * plane.shape[1] + left


@kernel
def filter_row(flat: Plane, at: int, stride: int, taps: Plane, out: Plane) -> None:
    """Correlate the pixels from `at` onward with a symmetric filter."""
    middle, weight = flat[at:], taps[0]
    for x in range(out.size):
        out[x] = weight * middle[x]
    for k in range(1, taps.size, TAPS_PER_SWEEP):
        a, b = at + k * stride, at - k * stride
        a0, a1, a2, a3 = flat[a:], flat[a + stride :], flat[a + 2 * stride :], flat[a + 3 * stride :]
        b0, b1, b2, b3 = flat[b:], flat[b - stride :], flat[b - 2 * stride :], flat[b - 3 * stride :]
        w0, w1, w2, w3 = taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
        for x in range(out.size):
            near = out[x] + w0 * (a0[x] + b0[x]) + w1 * (a1[x] + b1[x])
            out[x] = near + w2 * (a2[x] + b2[x]) + w3 * (a3[x] + b3[x])


@kernel
def filter_row_pair(flat: Plane, at: int, stride: int, taps: Plane, even: Plane, odd: Plane) -> None:
    """Correlate with the symmetric `taps[0]` and the antisymmetric `taps[1]`, which share their reads."""
    middle, weight = flat[at:], taps[0, 0]
    for x in range(even.size):
        even[x] = weight * middle[x]
        odd[x] = 0
    for k in range(1, taps.shape[1], TAPS_PER_SWEEP):
        a, b = at + k * stride, at - k * stride
        a0, a1, a2, a3 = flat[a:], flat[a + stride :], flat[a + 2 * stride :], flat[a + 3 * stride :]
        b0, b1, b2, b3 = flat[b:], flat[b - stride :], flat[b - 2 * stride :], flat[b - 3 * stride :]
        w0, w1, w2, w3 = taps[0, k], taps[0, k + 1], taps[0, k + 2], taps[0, k + 3]
        v0, v1, v2, v3 = taps[1, k], taps[1, k + 1], taps[1, k + 2], taps[1, k + 3]
        for x in range(even.size):
            p0, p1, p2, p3, q0, q1, q2, q3 = a0[x], a1[x], a2[x], a3[x], b0[x], b1[x], b2[x], b3[x]
            even[x] = even[x] + w0 * (p0 + q0) + w1 * (p1 + q1) + w2 * (p2 + q2) + w3 * (p3 + q3)
            odd[x] = odd[x] + v0 * (p0 - q0) + v1 * (p1 - q1) + v2 * (p2 - q2) + v3 * (p3 - q3)
