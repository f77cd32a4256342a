"""Banks of oriented filters: Gabor wavelets and matched filters.

Both are built on a rotated, elongated Gaussian. That is exactly a Gaussian along the columns, one along the
rows and one along a diagonal, applied in turn. An angle and its mirror image differ only in the diagonal,
so they share the first two passes.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fabc_dask.features.filtering import (
    Plane,
    Shape,
    corner,
    filter_row,
    filter_row_pair,
    gaussian_taps,
    radius,
)
from fabc_dask.features.scale_space import hessian_row
from fabc_dask.jit import kernel

GABOR_ANGLES = 18
GABOR_FREQUENCY = 3.0
GABOR_ELONGATION = 2.0
MATCHED_ANGLES = 12
MATCHED_LENGTH = 3.0
# Samples of a Gaussian this many steps wide alias by about 1e-4.
NARROWEST_SIGMA = 0.68
TRUNCATE_SMOOTHING = 3.1
TRUNCATE_DERIVATIVES = 3.5


class Passes(NamedTuple):
    """The taps for one angle from 0 to 90 degrees, and its normal, which points across the vessel."""

    taps_y: Plane
    taps_x: Plane
    taps_diagonal: Plane
    sigmas: tuple[float, float, float]
    diagonal_step: int
    normal_y: float
    normal_x: float

    @property
    def diagonal_reach(self) -> int:
        return (self.taps_diagonal.shape[1] - 1) * self.diagonal_step

    @property
    def reach(self) -> int:
        return max(self.taps_y.shape[1], self.taps_x.shape[1]) - 1 + self.diagonal_reach


def _bank(along: float, across: float, angles: int, truncate: float) -> list[Passes]:
    bank = []
    for angle in np.arange(angles // 2 + 1) * math.pi / angles:
        sin, cos = math.sin(angle), math.cos(angle)
        covariance = round(abs(along**2 - across**2) * sin * cos, 9)
        variance_y = (along * sin) ** 2 + (across * cos) ** 2 - covariance
        variance_x = (along * cos) ** 2 + (across * sin) ** 2 - covariance
        step = 1
        if covariance:
            # The first two passes leave the plane smooth enough for the third to skip pixels.
            joint_sigma = (1 / variance_y + 1 / variance_x + 1 / covariance) ** -0.5
            step = max(1, int(joint_sigma / NARROWEST_SIGMA))
        sigma_y, sigma_x, sigma_diagonal = variance_y**0.5, variance_x**0.5, covariance**0.5 / step
        bank.append(
            Passes(
                gaussian_taps(sigma_y, radius(sigma_y, truncate)),
                gaussian_taps(sigma_x, radius(sigma_x, truncate)),
                gaussian_taps(sigma_diagonal, radius(sigma_diagonal, TRUNCATE_SMOOTHING)),
                (sigma_y, sigma_x, sigma_diagonal),
                step,
                -cos if along > across else cos,
                sin,
            )
        )
    return bank


@cache
def _matched_bank(sigma: float) -> list[Passes]:
    return _bank(MATCHED_LENGTH, sigma, MATCHED_ANGLES, TRUNCATE_DERIVATIVES)


@cache
def _gabor_bank(scale: float) -> list[Passes]:
    """Each pass's taps are its Gaussian times the cosine and the sine of the wave."""

    def wave(taps: Plane, sigma: float, direction: float) -> Plane:
        frequency = direction * GABOR_FREQUENCY / scale
        phase = frequency * np.arange(taps.shape[1])
        cosine = taps[0] * np.cos(phase)
        # Truncation upsets the small response to a flat plane, which is as large as a thin vessel's.
        cosine += taps[0] * (math.exp(-((sigma * frequency) ** 2) / 2) - (2 * cosine.sum() - cosine[0]))
        return np.array([cosine, taps[0] * np.sin(phase)], np.float32)

    bank = []
    for passes in _bank(GABOR_ELONGATION * scale, scale, GABOR_ANGLES, TRUNCATE_SMOOTHING):
        directions = (
            passes.normal_y,
            passes.normal_x,
            (passes.normal_y + passes.normal_x) * passes.diagonal_step,
        )
        y, x, diagonal = map(wave, passes[:3], passes.sigmas, directions, strict=True)
        bank.append(passes._replace(taps_y=y, taps_x=x, taps_diagonal=diagonal))
    return bank


def gabor_reach(scales: Sequence[float]) -> int:
    return max(passes.reach for scale in scales for passes in _gabor_bank(scale))


def matched_reach(sigmas: Sequence[float]) -> int:
    return max(passes.reach for sigma in sigmas for passes in _matched_bank(sigma))


def _widened(scratch: Plane, planes: int, shape: Shape, passes: Passes) -> Plane:
    """Room for the first two passes. It is reused, since fresh memory costs as much as a pass."""
    height, width = (side + 2 * passes.diagonal_reach for side in shape)
    return scratch[: planes * height * width].reshape(planes, height, width)


def gabor_modulus(plane: Plane, scales: Sequence[float], shape: Shape) -> Plane:
    """The largest modulus of the Gabor transform over 18 angles and `scales` (Soares et al. 2006).

    At scale a the wavelet is exp(3iv/a) exp(-(u²/4 + v²)/2a²) / a, with u along the vessel.
    The result is the middle `shape` of `plane`, which needs a margin of `gabor_reach(scales)`.
    """
    power, scratch = np.zeros(shape, np.float32), np.empty(4 * plane.size, np.float32)
    for scale in scales:
        gain = np.float32((2 * math.pi * GABOR_ELONGATION * scale) ** 2)
        for passes in _gabor_bank(scale):
            work = _widened(scratch, 4, shape, passes)
            _wave_down_and_across(plane, passes.taps_y, passes.taps_x, work)
            for real, imaginary, slope in ((work[0], work[1], 1), (work[2], work[3], -1)):
                stride = passes.diagonal_step * (work.shape[2] + slope)
                _keep_largest_power(real, imaginary, stride, passes.taps_diagonal, gain, power)
    return np.sqrt(power, out=power)


@kernel
def _wave_down_and_across(plane: Plane, taps_y: Plane, taps_x: Plane, out: Plane) -> None:
    """Fill `out` with the real and imaginary parts for an angle, and then those for its mirror image."""
    _, height, width = out.shape
    reach = taps_x.shape[1] - 1
    first = corner(plane, height, width, taps_y.shape[1] - 1, reach) - reach
    columns, rows = np.empty((2, width + 2 * reach), np.float32), np.empty((4, width), np.float32)
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    for y in range(height):
        filter_row_pair(
            plane.ravel(), first + y * plane.shape[1], plane.shape[1], taps_y, columns[0], columns[1]
        )
        filter_row_pair(columns[0], reach, 1, taps_x, a, b)
        filter_row_pair(columns[1], reach, 1, taps_x, c, d)
        for x in range(width):
            out[0, y, x], out[2, y, x] = a[x] - d[x], a[x] + d[x]
        for x in range(width):
            out[1, y, x], out[3, y, x] = c[x] + b[x], c[x] - b[x]


@kernel
def _keep_largest_power(
    real: Plane, imaginary: Plane, stride: int, taps: Plane, gain: np.float32, power: Plane
) -> None:
    height, width = power.shape
    first = corner(real, height, width, 0, 0)
    rows = np.empty((4, width), np.float32)
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    for y in range(height):
        filter_row_pair(real.ravel(), first + y * real.shape[1], stride, taps, a, b)
        filter_row_pair(imaginary.ravel(), first + y * real.shape[1], stride, taps, c, d)
        for x in range(width):
            power[y, x] = max(power[y, x], gain * ((a[x] - d[x]) ** 2 + (b[x] + c[x]) ** 2))


def matched_filter(plane: Plane, sigmas: Sequence[float], shape: Shape) -> Plane:
    """The largest response to a dark line over 12 angles and `sigmas` (Sofka and Stewart 2006).

    The kernel is a Gaussian of width 3 along the line, times σ^1.5 times the second derivative of one of
    width σ across it. The result is the middle `shape` of `plane`, which needs `matched_reach(sigmas)`.
    """
    best = np.full(shape, -np.inf, np.float32)
    for curvature, stride, taps in _matched_passes(plane, sigmas, shape):
        _keep_largest(curvature, stride, taps, best, 0, None)
    return best


def best_matched_kernel(plane: Plane, sigmas: Sequence[float], shape: Shape) -> tuple[Plane, np.ndarray]:
    """`matched_filter`, and which of `matched_kernels(sigmas)` gave each response."""
    best, winner = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int32)
    for number, (curvature, stride, taps) in enumerate(_matched_passes(plane, sigmas, shape)):
        _keep_largest(curvature, stride, taps, best, number, winner)
    return best, winner


def matched_kernels(sigmas: Sequence[float]) -> list[tuple[float, float, float]]:
    """Each kernel's σ, and the y and x of its normal."""
    return [
        (sigma, passes.normal_y, passes.normal_x * slope)
        for sigma in sigmas
        for passes in _matched_bank(sigma)
        for slope in (1, -1)
    ]


def _matched_passes(
    plane: Plane, sigmas: Sequence[float], shape: Shape
) -> Iterator[tuple[Plane, int, Plane]]:
    """For each kernel, the first two passes, and the stride and taps of the third."""
    scratch = np.empty(2 * plane.size, np.float32)
    for sigma in sigmas:
        for passes in _matched_bank(sigma):
            y, x = passes.normal_y, passes.normal_x
            steering = np.array([x * x, 2 * x * y, y * y], np.float32) * np.float32(sigma**1.5)
            work = _widened(scratch, 2, shape, passes)
            _curvature_across(plane, passes.taps_y, passes.taps_x, steering, work)
            for curvature, slope in ((work[0], 1), (work[1], -1)):
                yield curvature, passes.diagonal_step * (work.shape[2] + slope), passes.taps_diagonal[0]


@kernel
def _curvature_across(plane: Plane, taps_y: Plane, taps_x: Plane, steering: Plane, out: Plane) -> None:
    """Fill `out` with the second derivative along a normal, and along its mirror image."""
    _, height, width = out.shape
    reach = taps_x.shape[1] - 1
    first = corner(plane, height, width, taps_y.shape[1] - 1, reach)
    columns, rows = np.empty((3, width + 2 * reach), np.float32), np.empty((4, width), np.float32)
    xx, xy, yy = rows[1], rows[2], rows[3]
    of_xx, of_xy, of_yy = steering[0], steering[1], steering[2]
    for y in range(height):
        hessian_row(plane, first + y * plane.shape[1], taps_y, taps_x, columns, rows[0], xx, xy, yy)
        for x in range(width):
            straight, skew = of_xx * xx[x] + of_yy * yy[x], of_xy * xy[x]
            out[0, y, x], out[1, y, x] = straight + skew, straight - skew


@kernel
def _keep_largest(
    plane: Plane, stride: int, taps: Plane, best: Plane, number: int, winner: np.ndarray | None
) -> None:
    height, width = best.shape
    first = corner(plane, height, width, 0, 0)
    row = np.empty(width, np.float32)
    for y in range(height):
        filter_row(plane.ravel(), first + y * plane.shape[1], stride, taps, row)
        for x in range(width):
            if winner is not None:  # Numba decides this as it compiles.
                winner[y, x] = np.int32(number) if row[x] > best[y, x] else winner[y, x]
            best[y, x] = max(best[y, x], row[x])
