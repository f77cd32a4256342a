"""Thin a mask to lines, and put their pixels in order. Positions are flat, and the border must be empty."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel

Bytes = NDArray[np.uint8]
Positions = NDArray[np.intp]

LINE, JUNCTION, VISITED = 1, 2, 3


class Paths(NamedTuple):
    """Path i is `pixels[starts[i] : starts[i + 1]]`. It includes the junction at either end, if any."""

    pixels: Positions
    starts: Positions
    junctions: NDArray[np.bool_]


def _ring(width: int) -> Positions:
    """The eight neighbours, anticlockwise from the east."""
    return np.array([1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1])


@cache
def _removable() -> NDArray[np.bool_]:
    """(pass, neighbourhood as bits): the two-pass rule of Guo and Hall (1989)."""
    ring = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners = ring[::2], ring[1::2]
    next_sides = np.roll(sides, -1, axis=0)
    joins_nothing = (~sides & (corners | next_sides)).sum(axis=0) == 1
    pairs = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    spared = [(ring[i + 1] | ring[i + 2] | ~ring[i - 1]) & ring[i] for i in (0, 4)]
    return joins_nothing & (pairs >= 2) & (pairs <= 3) & ~np.array(spared)


def thin(mask: Bytes) -> None:
    """Peel a plane of 0 and 1 in place, until its lines are one pixel wide."""
    _peel(mask.ravel(), np.flatnonzero(mask.view(bool)), _ring(mask.shape[1]), _removable())


@kernel
def _peel(flat: Bytes, pixels: Positions, ring: Positions, removable: NDArray[np.bool_]) -> None:
    """A pixel with no empty neighbour waits until it gets one, so a blot takes no more time than its area."""
    doomed, waits = np.empty_like(pixels), np.zeros(len(flat), np.bool_)
    count, turn, idle = len(pixels), 0, 0
    while idle < 2:
        kept = removed = 0
        for pixel in pixels[:count]:
            bits = 0
            for bit in range(8):
                bits |= flat[pixel + ring[bit]] << bit
            doomed[removed] = pixels[kept] = pixel
            waits[pixel] = bits == 255
            removed += removable[turn, bits]
            kept += not (removable[turn, bits] | waits[pixel])
        for pixel in doomed[:removed]:
            flat[pixel] = 0
            for step in ring:
                pixels[kept] = pixel + step
                kept += waits[pixel + step]
                waits[pixel + step] = False
        count, turn, idle = kept, 1 - turn, 0 if removed else idle + 1


def follow(skeleton: Bytes) -> Paths:
    """Cut a skeleton at its junctions."""
    junctions = cv2.boxFilter(skeleton, -1, (3, 3), normalize=False) * skeleton > 3
    pixels = np.flatnonzero(skeleton.view(bool) & ~junctions)
    kinds, ring = (skeleton + junctions).ravel(), _ring(skeleton.shape[1])
    ends = pixels[(kinds[pixels[:, None] + ring] == LINE).sum(axis=1) < 2]
    # What the ends do not lead to is a closed loop.
    return Paths(*_walk(kinds, np.concatenate([ends, pixels]), ring), junctions)


@kernel
def _walk(kinds: Bytes, origins: Positions, ring: Positions) -> tuple[Positions, Positions]:
    order, starts = np.empty(3 * len(origins), np.intp), np.zeros(len(origins) + 1, np.intp)
    length = paths = 0
    for pixel in origins:
        if kinds[pixel] != LINE:
            continue
        previous = -1
        for step in ring:
            if kinds[pixel + step] == JUNCTION:
                previous = order[length] = pixel + step
        length += previous >= 0
        while pixel >= 0:
            order[length], length, following = pixel, length + 1, -1
            if kinds[pixel] == LINE:
                kinds[pixel] = VISITED
                for step in ring:
                    if LINE <= kinds[pixel + step] <= JUNCTION and pixel + step != previous:
                        following = pixel + step
            previous, pixel = pixel, following
        paths += 1
        starts[paths] = length
    return order[:length], starts[: paths + 1]
