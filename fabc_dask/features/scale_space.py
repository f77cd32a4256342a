"""The jet: a Gaussian-smoothed plane and its derivatives. x runs along a row, and y down a column."""

import numpy as np

from fabc_dask.features.filtering import Plane, corner, filter_row, filter_row_pair, gaussian_taps, radius
from fabc_dask.jit import kernel

L, LX, LY, LXX, LXY, LYY = range(6)


def gaussian_jet(plane: Plane, sigma: float, out: Plane) -> Plane:
    """Fill the six planes of `out` from the middle of `plane`, which needs a margin of `radius(sigma)`."""
    _fill_jet(plane, gaussian_taps(sigma, radius(sigma)), out)
    return out


@kernel
def _fill_jet(plane: Plane, taps: Plane, jet: Plane) -> None:
    _, height, width = jet.shape
    reach = taps.shape[1] - 1
    first = corner(plane, height, width, reach, reach)
    columns = np.empty((3, width + 2 * reach), np.float32)
    for y in range(height):
        at = first + y * plane.shape[1]
        hessian_row(plane, at, taps, taps, columns, jet[LY, y], jet[LXX, y], jet[LXY, y], jet[LYY, y])
        filter_row_pair(columns[0], reach, 1, taps, jet[L, y], jet[LX, y])


@kernel
def hessian_row(
    plane: Plane,
    at: int,
    taps_y: Plane,
    taps_x: Plane,
    columns: Plane,
    dy: Plane,
    xx: Plane,
    xy: Plane,
    yy: Plane,
) -> None:
    """One row of the Hessian. `columns` is left with the three vertical passes, and `dy` comes for free."""
    flat, reach = plane.ravel(), taps_x.shape[1] - 1
    filter_row_pair(flat, at - reach, plane.shape[1], taps_y, columns[0], columns[1])
    filter_row(flat, at - reach, plane.shape[1], taps_y[2], columns[2])
    filter_row(columns[0], reach, 1, taps_x[2], xx)
    filter_row_pair(columns[1], reach, 1, taps_x, dy, xy)
    filter_row(columns[2], reach, 1, taps_x[0], yy)
