"""The isotropic undecimated wavelet transform (Starck, Fadili and Murtagh 2007)."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fabc_dask.features.filtering import Plane
from fabc_dask.jit import kernel

OUTER, INNER, MIDDLE = np.float32(1 / 16), np.float32(4 / 16), np.float32(6 / 16)


def wavelet_levels(plane: Plane, count: int) -> Iterator[Plane]:
    """Levels 1 to `count` of a whole plane, which is mirrored at its edges.

    Level j is what smoothing with [1, 4, 6, 4, 1] / 16, at taps 2^(j-1) pixels apart, takes away.
    """
    for level in range(count):
        spacing = 2**level
        rows, columns = (np.pad(np.arange(side), 2 * spacing, mode="symmetric") for side in plane.shape)
        smooth = _smooth(plane, rows, columns, spacing)
        yield plane - smooth
        plane = smooth


@kernel
def _smooth(plane: Plane, rows: NDArray[np.intp], columns: NDArray[np.intp], spacing: int) -> Plane:
    height, width = plane.shape
    smooth, padded = np.empty((height, width), np.float32), np.empty(columns.size, np.float32)
    middle = padded[2 * spacing : 2 * spacing + width]
    for y in range(height):
        a, b, c, d, e = rows[y : y + 4 * spacing + 1 : spacing]
        _spline(plane[a], plane[b], plane[c], plane[d], plane[e], middle)
        for x in range(2 * spacing):
            padded[x], padded[-1 - x] = middle[columns[x]], middle[columns[-1 - x]]
        _spline(padded, padded[spacing:], middle, padded[3 * spacing :], padded[4 * spacing :], smooth[y])
    return smooth


@kernel
def _spline(a: Plane, b: Plane, c: Plane, d: Plane, e: Plane, out: Plane) -> None:
    for x in range(out.size):
        out[x] = OUTER * (a[x] + e[x]) + INNER * (b[x] + d[x]) + MIDDLE * c[x]
