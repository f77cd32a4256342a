"""Measures of ridges from the Hessian. A dark ridge has a positive trace."""

import math

import numpy as np

from fabc_dask.features.filtering import Plane
from fabc_dask.features.scale_space import LX, LXX, LXY, LY, LYY
from fabc_dask.jit import kernel

FRANGI_BETA = 0.5
STAAL_MARGIN = 1
HALF, ONE, TWO = np.float32(0.5), np.float32(1), np.float32(2)

Float = np.float32


@kernel
def trace_and_gap(xx: Float, xy: Float, yy: Float) -> tuple[Float, Float]:
    """The sum of the Hessian's eigenvalues, and the larger minus the smaller."""
    return xx + yy, np.sqrt((xx - yy) ** 2 + (TWO * xy) ** 2)


@kernel
def principal_direction(xx: Float, xy: Float, yy: Float, gap: Float) -> tuple[Float, Float]:
    """The unit eigenvector (x, y) of the larger eigenvalue, with x >= 0. It is (1, 0) on a flat plane."""
    double_angle_cos = min(max((xx - yy) / gap, -ONE), ONE) if gap > 0 else ONE
    y = np.sqrt(HALF * (ONE - double_angle_cos))
    return np.sqrt(HALF * (ONE + double_angle_cos)), (y if xy >= 0 else -y)


@kernel
def keep_largest_strengths(jet: Plane, gain: Float, largest: Plane) -> None:
    """Raise four planes to the Hessian's Frobenius norm and the measures M, N and A of Lindeberg 1998."""
    for y in range(jet.shape[1]):
        xx, xy, yy = jet[LXX, y], jet[LXY, y], jet[LYY, y]
        norm, m, n, a = largest[0, y], largest[1, y], largest[2, y], largest[3, y]
        for x in range(xx.size):
            trace, gap = trace_and_gap(gain * xx[x], gain * xy[x], gain * yy[x])
            norm[x] = max(norm[x], np.sqrt(HALF * (trace**2 + gap**2)))
            m[x] = max(m[x], HALF * (abs(trace) + gap))
            n[x] = max(n[x], (trace * gap) ** 2)
            a[x] = max(a[x], gap**2)


@kernel
def keep_largest_vesselness(jet: Plane, c: Float, largest: Plane) -> None:
    """Raise `largest` to the measure of Frangi et al. 1998 for dark ridges."""
    for y in range(jet.shape[1]):
        for x in range(jet.shape[2]):
            trace, gap = trace_and_gap(jet[LXX, y, x], jet[LXY, y, x], jet[LYY, y, x])
            if trace > 0 and c > 0:
                blobness = ((trace - gap) / (trace + gap)) ** 2 / Float(2 * FRANGI_BETA**2)
                structure = (HALF / c) ** 2 * (trace**2 + gap**2)
                largest[y, x] = max(largest[y, x], math.exp(-blobness) * (ONE - math.exp(-structure)))


@kernel
def add_staal_ridges(jet: Plane, weight: Float, share: Plane) -> None:
    """Add `weight` where the slope across a dark ridge changes sign within a pixel (Staal et al. 2004).

    The outermost `STAAL_MARGIN` pixels are left alone.
    """
    dx, dy = jet[LX], jet[LY]
    for y in range(STAAL_MARGIN, share.shape[0] - STAAL_MARGIN):
        for x in range(STAAL_MARGIN, share.shape[1] - STAAL_MARGIN):
            xx, xy, yy = jet[LXX, y, x], jet[LXY, y, x], jet[LYY, y, x]
            trace, gap = trace_and_gap(xx, xy, yy)
            if trace <= 0:
                continue
            vx, vy = principal_direction(xx, xy, yy, gap)
            signs = Float(0)
            for side in (1, -1):
                x1, y1 = x + side, y + (side if vy > 0 else -side)
                level = (ONE - vx) * (dx[y, x] * vx + dy[y, x] * vy) + vx * (dx[y, x1] * vx + dy[y, x1] * vy)
                beyond = (ONE - vx) * (dx[y1, x] * vx + dy[y1, x] * vy) + vx * (
                    dx[y1, x1] * vx + dy[y1, x1] * vy
                )
                signs += Float(side) * np.sign((ONE - abs(vy)) * level + abs(vy) * beyond)
            share[y, x] += weight * HALF * abs(signs)


@kernel
def fill_surface(plane: Plane, out: Plane) -> None:
    """Curvatures, their directions and the gradient, by central differences of the unsmoothed plane."""
    _, height, width = out.shape
    top, left = (plane.shape[0] - height) // 2 - 1, (plane.shape[1] - width) // 2 - 1
    for y in range(height):
        above, row, below = plane[top + y, left:], plane[top + y + 1, left:], plane[top + y + 2, left:]
        for x in range(width):
            xx = row[x] + row[x + 2] - TWO * row[x + 1]
            yy = above[x + 1] + below[x + 1] - TWO * row[x + 1]
            xy = HALF * HALF * ((below[x + 2] + above[x]) - (below[x] + above[x + 2]))
            trace, gap = trace_and_gap(xx, xy, yy)
            vx, vy = principal_direction(xx, xy, yy, gap)
            out[0, y, x], out[1, y, x], out[2, y, x] = (
                HALF * (trace + gap),
                HALF * (trace - gap),
                HALF * trace,
            )
            out[3, y, x], out[4, y, x], out[5, y, x], out[6, y, x] = vx, vy, -vy, vx
            out[7, y, x] = HALF * np.sqrt((row[x + 2] - row[x]) ** 2 + (below[x + 1] - above[x + 1]) ** 2)
