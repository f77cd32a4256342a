"""A few cheap features of local shape, for every pixel."""

from collections.abc import Sequence

import numpy as np

from fabc_dask.features.filtering import Plane, centre
from fabc_dask.features.ridges import trace_and_gap
from fabc_dask.features.scale_space import LX, LXX, LXY, LY, LYY, gaussian_jet
from fabc_dask.jit import kernel

SHAPE_NAMES = ("smooth", "gradient", "curvature_max", "curvature_min", "elongation")


def shape_stack(tile: Plane, sigmas: Sequence[float], halo: int) -> Plane:
    """The (plane, y, x) tile less its halo, and after it `SHAPE_NAMES` of its first plane at each scale."""
    shape = (tile.shape[1] - 2 * halo, tile.shape[2] - 2 * halo)
    # One plane more, since each jet is made in place and has six.
    stack = np.empty((len(tile) + len(SHAPE_NAMES) * len(sigmas) + 1, *shape), np.float32)
    stack[: len(tile)] = centre(tile, shape)
    first = np.ascontiguousarray(tile[0])
    for scale, sigma in enumerate(sigmas):
        _to_invariants(gaussian_jet(first, sigma, stack[len(tile) + len(SHAPE_NAMES) * scale :][:6]))
    return stack[:-1]


@kernel
def _to_invariants(jet: Plane) -> None:
    for y in range(jet.shape[1]):
        dx, dy, xx, xy, yy = jet[LX, y], jet[LY, y], jet[LXX, y], jet[LXY, y], jet[LYY, y]
        for x in range(dx.size):
            dx[x] = np.sqrt(dx[x] ** 2 + dy[x] ** 2)
        for x in range(dx.size):
            trace, gap = trace_and_gap(xx[x], xy[x], yy[x])
            dy[x], xx[x], xy[x] = trace + gap, trace - gap, gap
