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
# Votes are counted in whole numbers: this many to a unit of weight, and to a unit of value.
VOTE_STEPS = 128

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


def _place(points: Sequence[Point], shape: tuple[int, ...]) -> tuple[NDArray[np.int32], np.ndarray]:
    """Flat offsets in planes of `shape` by (frame, point), and bilinear weights by (frame, corner, point)."""
    plane, along, across = np.array(points).T
    angle = np.arange(ANGLES)[:, None, None] * np.pi / ANGLES
    flips = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])
    place = ((flips[:, :1] * along + 1j * flips[:, 1:] * across) * np.exp(1j * angle)).reshape(FRAMES, -1)
    (y, down), (x, right) = np.divmod(place.imag, 1), np.divmod(place.real, 1)
    weights = [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
    return ((plane * shape[-2] + y) * shape[-1] + x).astype(np.int32), np.stack(weights, axis=1)


class PatchSampler:
    """Bilinear samples at `points` of packed (plane, y, x) planes. Pixels must not be near the edge."""

    def __init__(self, points: Sequence[Point], corners: Corners, steps_per_unit: float) -> None:
        self._words, (self._offsets, weights) = corners.ravel(), _place(points, corners.shape)
        self._weights = (weights / steps_per_unit).astype(np.float32)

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


class Votes:
    """The reverse of sampling: pixels give values to the `points` around them, each with its own `say`.

    A place's summed weights and weighted values share one 64-bit word.
    """

    def __init__(self, points: Sequence[Point], say: Sequence[float], shape: tuple[int, ...]) -> None:
        offsets, weights = _place(points, shape)
        self._offsets = np.ascontiguousarray(offsets.T)
        self._weights = (
            np.rint(weights * np.array(say) * VOTE_STEPS).T.transpose(0, 2, 1).astype(np.int64, "C")
        )
        self._sums = np.zeros(shape, np.int64)

    def cast(self, pixels: NDArray[np.intp], frames: NDArray[np.intp], values: Plane) -> None:
        """`values` are by (point, pixel)."""
        _cast(self._sums, pixels, frames, self._offsets, self._weights, values)

    def settle(self, plane: Plane, where: NDArray[np.bool_]) -> None:
        """Make `plane` the mean of the votes, in which its own value has a say of 1, and start afresh."""
        _settle(self._sums.ravel(), plane.ravel(), where.ravel())


@kernel
def _cast(
    sums: NDArray[np.int64],
    pixels: NDArray[np.intp],
    frames: NDArray[np.intp],
    offsets: NDArray[np.int32],
    weights: NDArray[np.int64],
    values: Plane,
) -> None:
    flat, width = sums.ravel(), sums.shape[1]
    for point in range(len(offsets)):
        for i in range(len(pixels)):
            frame = np.uint64(frames[i])
            at, vote = pixels[i] + offsets[point, frame], np.int64(values[point, i] * VOTE_STEPS) << 32 | 1
            for corner, step in enumerate((0, 1, width, width + 1)):
                flat[np.uint64(at + step)] += vote * weights[point, frame, corner]


@kernel
def _settle(sums: NDArray[np.int64], plane: Plane, where: NDArray[np.bool_]) -> None:
    steps = np.float32(VOTE_STEPS)
    for i in range(len(sums)):
        total, weight = np.float32(np.int32(sums[i] >> 32)), np.float32(np.int32(sums[i]))
        mean = (total / steps + steps * plane[i]) / (weight + steps)
        plane[i], sums[i] = mean if where[i] else plane[i], 0
