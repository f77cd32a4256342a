"""How an image is cut into tiles, here and under Dask."""

import itertools
from collections.abc import Callable

import numpy as np

from fabc_dask.methods.protocol import Floats, Method, Prepared

# A DRIVE image is one tile, and 41 features of the largest tile take 100 MB.
MAX_TILE_SIDE = 768


def tile_sides(length: int) -> tuple[int, ...]:
    """The fewest near-equal sides that add up to `length`."""
    count = -(-length // MAX_TILE_SIDE)
    return tuple(length // count + (i < length % count) for i in range(count))


def mirror(planes: Floats, rows: tuple[int, int], columns: tuple[int, int]) -> Floats:
    """Supply the halo beyond the frame."""
    return np.pad(planes, ((0, 0), rows, columns), mode="symmetric")


def score_by_tile(method: Method, prepared: Prepared) -> Floats:
    """Score a whole image in this thread, holding one tile's features at a time."""
    return by_tile(
        lambda tile: method.score(method.features(tile, prepared.constants)), prepared.planes, method.halo
    )


def by_tile(function: Callable[[Floats], Floats], planes: Floats, halo: int) -> Floats:
    """Join the planes that `function` makes from each tile of `planes` with its halo."""
    shape = planes.shape[1:]
    padded = mirror(planes, (halo, halo), (halo, halo))
    joined = np.empty(shape, np.float32)
    spans = (itertools.pairwise(itertools.accumulate(tile_sides(side), initial=0)) for side in shape)
    for (top, bottom), (left, right) in itertools.product(*spans):
        tile = padded[:, top : bottom + 2 * halo, left : right + 2 * halo]
        joined[top:bottom, left:right] = function(tile)
    return joined
