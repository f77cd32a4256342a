"""FABC's feature stack (Lupaşcu, Tegolo and Trucco 2010, Section III)."""

from collections.abc import Iterator, Sequence

import numpy as np

from fabc_dask.features import ridges
from fabc_dask.features.filtering import Plane, Shape, centre, radius
from fabc_dask.features.names import FEATURE_NAMES, JET_NAMES, SCALES, STRENGTH_NAMES, SURFACE_NAMES
from fabc_dask.features.oriented import gabor_modulus, gabor_reach, matched_filter, matched_reach
from fabc_dask.features.scale_space import gaussian_jet

HALO = max(gabor_reach(SCALES), matched_reach(SCALES), radius(max(SCALES)) + ridges.STAAL_MARGIN)
# Lindeberg's normalisation for ridges: second derivatives are multiplied by this power of the scale.
RIDGE_GAMMA = 1.5
STRIP_ROWS = 64

Named = Iterator[tuple[str, Plane]]


def frangi_constant(green: Plane) -> float:
    """Frangi's c: half the largest normalised Hessian norm of a whole plane, at any scale."""
    margin, (height, width) = radius(max(SCALES)), green.shape
    padded = np.pad(green, margin, mode="symmetric")
    rows = min(STRIP_ROWS, height)
    jet, strengths = np.empty((6, rows, width), np.float32), np.zeros((4, rows, width), np.float32)
    for top in (*range(0, height - rows, rows), height - rows):
        for sigma in SCALES:
            gaussian_jet(padded[top : top + rows + 2 * margin], sigma, jet)
            ridges.keep_largest_strengths(jet, np.float32(sigma**RIDGE_GAMMA), strengths)
    return float(strengths[0].max()) / 2


def feature_stack(tile: Plane, frangi_c: float, names: Sequence[str] = FEATURE_NAMES) -> Plane:
    """The named features of a tile of the green plane, in which vessels are dark.

    `tile` has a margin of `HALO` pixels on every side, which the (feature, y, x) result leaves out.
    Families that no name belongs to are not computed.
    """
    tile = np.ascontiguousarray(tile, np.float32)
    shape = (tile.shape[0] - 2 * HALO, tile.shape[1] - 2 * HALO)
    stack = np.empty((len(names), *shape), np.float32)
    for name, plane in _families(tile, frangi_c, set(names), shape):
        if name in names:
            stack[names.index(name)] = centre(plane, shape)
    return stack


def _families(tile: Plane, frangi_c: float, wanted: set[str], shape: Shape) -> Named:
    """Yield planes by name. Each is only valid until the next is asked for."""
    yield from _scale_space(tile, frangi_c, wanted, shape)
    if "matched_filter" in wanted:
        yield "matched_filter", matched_filter(tile, SCALES, shape)
    if "gabor" in wanted:
        yield "gabor", gabor_modulus(1 - tile, SCALES, shape)
    if wanted.intersection(SURFACE_NAMES):
        surface = np.empty((len(SURFACE_NAMES), *shape), np.float32)
        ridges.fill_surface(tile, surface)
        yield from zip(SURFACE_NAMES, surface, strict=True)
    yield "intensity", tile


def _scale_space(tile: Plane, frangi_c: float, wanted: set[str], shape: Shape) -> Named:
    """The jets, and the ridge measures that combine them over the scales."""
    combined_names = ("frangi_vesselness", "staal_ridge", *STRENGTH_NAMES)
    wide = tuple(side + 2 * ridges.STAAL_MARGIN for side in shape)
    jet, combined = np.empty((6, *wide), np.float32), np.zeros((len(combined_names), *wide), np.float32)
    for sigma in SCALES:
        if not wanted.intersection((*JET_NAMES[sigma], *combined_names)):
            continue
        yield from zip(JET_NAMES[sigma], gaussian_jet(tile, sigma, jet), strict=True)
        gain = sigma**RIDGE_GAMMA
        if "frangi_vesselness" in wanted:
            ridges.keep_largest_vesselness(jet, np.float32(frangi_c / gain), combined[0])
        if "staal_ridge" in wanted:
            ridges.add_staal_ridges(jet, np.float32(1 / len(SCALES)), combined[1])
        if wanted.intersection(STRENGTH_NAMES):
            ridges.keep_largest_strengths(jet, np.float32(gain), combined[2:])
    yield from zip(combined_names, combined, strict=True)
