"""Samples of planes around a pixel, in a frame turned to lie along the local vessel."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.features.filtering import Plane
from fabc_dask.jit import kernel

ANGLES = 32
# Each angle comes in four frames: either way along the vessel, and either way across it.
FRAMES = 4 * ANGLES

Corners = NDArray[np.uint32]


class Point(NamedTuple):
    """Where a plane is sampled, in pixels along and across the vessel."""

    plane: int
    along: float
    across: float


def vessel_angles(vessels: Plane, pixels: NDArray[np.intp], sigma: float) -> NDArray[np.intp]:
    """At flat positions, the direction in which a map changes least, in steps of 180 / `ANGLES` degrees."""
    dx, dy = cv2.Scharr(vessels, -1, 1, 0), cv2.Scharr(vessels, -1, 0, 1)
    size = (2 * round(2.5 * sigma) + 1,) * 2
    cos, sin = (
        cv2.GaussianBlur(part, size, sigma).ravel()[pixels] for part in (dy * dy - dx * dx, -2 * dx * dy)
    )
    return np.rint(np.arctan2(sin, cos) * (ANGLES / (2 * np.pi))).astype(np.intp) % ANGLES


@kernel
def pack_corners(plane: Plane, steps_per_unit: float, out: Corners) -> None:
    """Round a plane to signed bytes, and put each 2 x 2 block in one word, which one read then fetches."""
    flat, width = plane.ravel(), plane.shape[1]
    rounded = np.zeros(flat.size + width + 1, np.uint8)
    for i in range(flat.size):
        steps = min(max(flat[i] * np.float32(steps_per_unit), np.float32(-127)), np.float32(127))
        rounded[i] = np.int32(np.rint(steps))
    words, right, below, beyond = out.ravel(), rounded[1:], rounded[width:], rounded[width + 1 :]
    for i in range(flat.size):
        words[i] = rounded[i] | right[i] << 8 | below[i] << 16 | beyond[i] << 24


class PatchSampler:
    """Bilinear samples at `points` of packed (plane, y, x) planes. Pixels must not be near the edge."""

    def __init__(self, points: Sequence[Point], corners: Corners, steps_per_unit: float) -> None:
        plane, along, across = np.array(points).T
        angle = np.arange(ANGLES)[:, None, None] * np.pi / ANGLES
        flips = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])
        place = ((flips[:, :1] * along + 1j * flips[:, 1:] * across) * np.exp(1j * angle)).reshape(FRAMES, -1)
        (y, down), (x, right) = np.divmod(place.imag, 1), np.divmod(place.real, 1)
        weights = [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
        self._words = corners.ravel()
        self._offsets = ((plane * corners.shape[1] + y) * corners.shape[2] + x).astype(np.int32)
        self._weights = (np.stack(weights, axis=1) / steps_per_unit).astype(np.float32)

    def sample(self, pixels: NDArray[np.intp], frames: NDArray[np.intp], out: Plane) -> Plane:
        """Fill the first columns of the (pixel, point) `out`."""
        _sample(self._words, pixels, frames, self._offsets, self._weights, out)
        return out


@kernel
def _sample(
    words: Corners,
    pixels: NDArray[np.intp],
    frames: NDArray[np.intp],
    offsets: NDArray[np.int32],
    weights: Plane,
    out: Plane,
) -> None:
    count = offsets.shape[1]
    fetched = np.empty(count, np.uint32)
    for i in range(len(pixels)):
        frame, pixel = np.uint64(frames[i]), pixels[i]
        for point in range(count):
            fetched[point] = words[np.uint64(pixel + offsets[frame, point])]
        for point in range(count):
            value = np.float32(0)
            for corner in range(4):
                value += weights[frame, corner, point] * np.float32(np.int8(fetched[point] >> 8 * corner))
            out[i, point] = value
