"""Six measures of how well a pixel's surroundings fit a dark vessel, after Sofka and Stewart 2006."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fabc_dask.features.filtering import Plane, centre, radius
from fabc_dask.features.names import SCALES
from fabc_dask.features.oriented import MATCHED_LENGTH, best_matched_kernel, matched_kernels, matched_reach
from fabc_dask.features.scale_space import LX, LY, gaussian_jet
from fabc_dask.jit import kernel

PROFILE_NAMES = (
    "matched_filter",
    "matched_confidence",
    "stronger_edge",
    "stronger_edge_confidence",
    "weaker_edge",
    "weaker_edge_confidence",
)
GRADIENT_SIGMA = 1.0
# The kernel of width σ answers most to a vessel whose borders are about this many σ from its middle.
BORDER_SIGMAS = 1.0
# Where patches are sampled: across the vessel in σ, across a border in pixels, and along either in pixels.
VESSEL_GRID = (np.linspace(-3, 3, 9), np.linspace(-1.5, 1.5, 5) * MATCHED_LENGTH)
BORDER_GRID = (np.array([-2.0, -1.0, 1.0, 2.0]), np.array([-2.0, 0.0, 2.0]))
BORDER_REACH = math.ceil(BORDER_SIGMAS * max(SCALES))
HALO = max(matched_reach(SCALES), BORDER_REACH + radius(GRADIENT_SIGMA))
# Far below one grey level. It keeps the confidence of a flat patch at 0.
FLAT = np.float32(1e-8)

Offsets = NDArray[np.int64]


def _grid(grid: tuple[np.ndarray, np.ndarray], normal: np.ndarray, width: float, shift: float) -> Offsets:
    """The (y, x) of the pixels nearest to a turned grid, `shift` along the normal from the centre."""
    across, along = (side.reshape(-1, 1) for side in np.meshgrid(grid[0] * width + shift, grid[1]))
    return np.rint(across * normal + along * [normal[1], -normal[0]]).astype(np.int64)


def _unit(template: np.ndarray) -> np.ndarray:
    return (template - template.mean()) / np.linalg.norm(template - template.mean())


@cache
def templates() -> tuple[Offsets, Plane, Offsets, Plane, Offsets, Plane]:
    """By kernel: its patch and values; by kernel and side: a step's patch and values, a border and normal."""
    rows = []
    for sigma, *direction in matched_kernels(SCALES):
        normal = np.array(direction)
        patch = _grid(VESSEL_GRID, normal, sigma, 0)
        across, along = patch @ normal / sigma, patch @ [normal[1], -normal[0]] / MATCHED_LENGTH
        vessel = _unit((across**2 - 1) * np.exp(-(across**2 + along**2) / 2))
        outward = np.array([normal, -normal])
        steps = [_grid(BORDER_GRID, side, 1, BORDER_SIGMAS * sigma) for side in outward]
        step = _unit(np.sign(np.meshgrid(*BORDER_GRID)[0]).ravel())
        rows.append((patch, vessel, steps, step, np.rint(outward * BORDER_SIGMAS * sigma), outward))
    a, b, c, d, e, f = (np.array(column) for column in zip(*rows, strict=True))
    return a, b.astype(np.float32), c, d.astype(np.float32), e.astype(np.int64), f.astype(np.float32)


def vessel_profile(tile: Plane) -> Plane:
    """The (feature, y, x) stack of `PROFILE_NAMES`. `tile` has a margin of `HALO`, which is left out.

    A confidence is the normalised correlation of a patch with the best kernel, or with an ideal step.
    An edge is the gradient at a border of that kernel's vessel, away from the vessel.
    """
    tile = np.ascontiguousarray(tile, np.float32)
    shape = (tile.shape[0] - 2 * HALO, tile.shape[1] - 2 * HALO)
    stack = np.empty((len(PROFILE_NAMES), *shape), np.float32)
    stack[0], winner = best_matched_kernel(tile, SCALES, shape)
    wide = (shape[0] + 2 * BORDER_REACH, shape[1] + 2 * BORDER_REACH)
    slopes = np.zeros((2, *tile.shape), np.float32)
    centre(slopes, wide)[:] = gaussian_jet(tile, GRADIENT_SIGMA, np.empty((6, *wide), np.float32))[[LY, LX]]
    patches, vessels, steps, step, borders, outward = templates()
    flat = np.array([tile.shape[1], 1])
    _measure(
        tile,
        slopes.reshape(2, -1),
        winner,
        patches @ flat,
        vessels,
        steps @ flat,
        step,
        borders @ flat,
        outward,
        stack,
    )
    return stack


@kernel
def _measure(
    tile: Plane,
    slopes: Plane,
    winner: NDArray[np.int32],
    patches: Offsets,
    vessels: Plane,
    steps: Offsets,
    step: Plane,
    borders: Offsets,
    outward: Plane,
    stack: Plane,
) -> None:
    flat, halo = tile.ravel(), (tile.shape[0] - winner.shape[0]) // 2
    for y in range(winner.shape[0]):
        for x in range(winner.shape[1]):
            at, k = (y + halo) * tile.shape[1] + x + halo, winner[y, x]
            one, other = at + borders[k, 0], at + borders[k, 1]
            edge = slopes[0, one] * outward[k, 0, 0] + slopes[1, one] * outward[k, 0, 1]
            other_edge = slopes[0, other] * outward[k, 1, 0] + slopes[1, other] * outward[k, 1, 1]
            stronger = int(other_edge > edge)
            stack[1, y, x] = _correlation(flat, at, patches[k], vessels[k])
            stack[2, y, x], stack[4, y, x] = max(edge, other_edge), min(edge, other_edge)
            stack[3, y, x] = _correlation(flat, at, steps[k, stronger], step[k])
            stack[5, y, x] = _correlation(flat, at, steps[k, 1 - stronger], step[k])


@kernel
def _correlation(flat: Plane, at: int, offsets: Offsets, template: Plane) -> np.float32:
    """With a template of mean 0 and norm 1."""
    total = squares = product = np.float32(0)
    for i in range(offsets.size):
        value = flat[np.uint64(at + offsets[i])] - flat[np.uint64(at)]
        total, squares, product = total + value, squares + value * value, product + value * template[i]
    return product / np.sqrt(max(squares - total * total / np.float32(offsets.size), FLAT))
