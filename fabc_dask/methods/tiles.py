"""How an image is cut into tiles, here and under Dask."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from fabc_dask.methods.protocol import Floats, Method, Prepared

# A photograph at the scale of `unet` is one tile, and 41 features of the largest tile take 115 MB.
MAX_TILE_SIDE = 832


def tile_sides(length: int, stride: int = 1) -> tuple[int, ...]:
    """The fewest near-equal sides that add up to `length`. All but the last are multiples of `stride`."""
    count, steps = -(-length // MAX_TILE_SIDE), -(-length // stride)
    sides = [stride * (steps // count + (i < steps % count)) for i in range(count - 1)]
    return (*sides, length - sum(sides))


def mirror(planes: Floats, rows: tuple[int, int], columns: tuple[int, int]) -> Floats:
    return np.pad(planes, ((0, 0), rows, columns), mode="symmetric")


def tile_features(method: Method, tile: Floats, constants: tuple[float, ...]) -> Floats:
    """The features of a tile with its halo. One at the frame's edge is first extended to the stride."""
    height, width = (side - 2 * method.halo for side in tile.shape[1:])
    if height % method.stride or width % method.stride:
        tile = method.extend(tile, (0, -height % method.stride), (0, -width % method.stride))
    return method.features(tile, constants)[:, :height, :width]


def score_by_tile(method: Method, prepared: Prepared) -> Floats:
    """Score a whole image in this thread, holding one tile's features at a time."""

    def score(tile: Floats) -> Floats:
        return method.score(tile_features(method, tile, prepared.constants))

    return by_tile(score, prepared.planes, method.halo, method.stride, method.extend)


def by_tile(
    function: Callable[[Floats], Floats],
    planes: Floats,
    halo: int,
    stride: int = 1,
    extend: Callable[..., Floats] = mirror,
) -> Floats:
    """Join the planes that `function` makes from each tile of `planes` with its halo."""
    shape = planes.shape[1:]
    padded = extend(planes, (halo, halo), (halo, halo))
    joined = np.empty(shape, np.float32)
    spans = (itertools.pairwise(itertools.accumulate(tile_sides(side, stride), initial=0)) for side in shape)
    for (top, bottom), (left, right) in itertools.product(*spans):
        tile = padded[:, top : bottom + 2 * halo, left : right + 2 * halo]
        joined[top:bottom, left:right] = function(tile)
    return joined
