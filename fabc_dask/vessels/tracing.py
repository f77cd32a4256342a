"""A mask's skeleton at one fixed scale, so that time and results depend little on the photograph's size."""

import math
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.scale import Window
from fabc_dask.imaging.vessel_types import touching
from fabc_dask.vessels.curves import Curves, Flags, Points
from fabc_dask.vessels.skeleton import Bytes, follow, thin

TRACED_DIAMETER, LARGEST_ZOOM = 800, 2
# Below a half, so that a vessel thinner than a traced pixel stays in one piece.
COVERED = 0.3
# Shares of the diameter.
SPECK, PINHOLE, SPUR = 1 / 50, 1 / 130, 1 / 100
# An artery and a vein that touch for so many of their radii run side by side. A crossing is shorter.
ALONGSIDE = 7
SQUARE = np.ones((3, 3), np.uint8)


class Tracing(NamedTuple):
    """The skeleton's `paths` between junctions, and planes, all in traced pixels with a border of one."""

    paths: Curves
    junctions: Flags
    coverage: NDArray[np.float32]
    radii: np.ndarray
    types: Bytes
    window: Window
    diameter: float

    @property
    def zoom(self) -> float:
        return self.window.shape[1] / self.window.width

    def to_photograph(self, points: Points) -> Points:
        window = self.window
        x = (points.real - 0.5) / self.zoom + window.left - 0.5
        y = (points.imag - 0.5) * window.height / window.shape[0] + window.top - 0.5
        return x + 1j * y


def trace(mask: Flags, types: Bytes | None, fov: Flags, diameter: float) -> Tracing:
    """The skeleton of the vessels in a field of view of `diameter` pixels."""
    window = Window.around(fov, diameter, min(TRACED_DIAMETER, LARGEST_ZOOM * diameter))
    traced = diameter * window.shape[1] / window.width
    coverage = np.pad(window.coverage(mask), 1)
    skeleton = _tidy(coverage > COVERED, traced)
    radii = cv2.distanceTransform(skeleton, cv2.DIST_L2, 5)
    small_types = np.zeros_like(skeleton) if types is None else _traced_types(types, window) * skeleton
    if types is not None and len(seams := _seams(small_types, radii)):
        skeleton.flat[seams] = coverage.flat[seams] = 0
        radii = cv2.distanceTransform(skeleton, cv2.DIST_L2, 5)
    thin(skeleton)
    for spur in (SPUR * traced, 0):  # The first pass can leave a nub.
        _prune(skeleton, radii.ravel(), spur)
        thin(skeleton)
    pixels, starts, junctions = follow(skeleton)
    y, x = np.divmod(pixels, skeleton.shape[1])
    return Tracing(Curves(x + 1j * y, starts), junctions, coverage, radii, small_types, window, traced)


def _traced_types(types: Bytes, window: Window) -> Bytes:
    small = np.pad(
        cv2.resize(window.crop(types), window.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), 1
    )
    # A traced vessel is a little wider than its mask.
    return np.asarray(cv2.copyTo(small, small, cv2.dilate(small, SQUARE)), np.uint8)


def _seams(types: Bytes, radii: np.ndarray) -> np.ndarray:
    """The pixels along which an artery and a vein run side by side, where they would thin to one line."""
    touch = touching(types)
    pixels, (count, plane) = np.flatnonzero(touch), cv2.connectedComponents(touch.view(np.uint8))
    seams, widest = plane.ravel()[pixels].astype(np.intp), np.zeros(count)
    np.maximum.at(widest, seams, radii.ravel()[pixels])
    places = np.array(np.divmod(pixels, types.shape[1]), float)
    means = np.array([np.bincount(seams, axis, count) for axis in places]) / np.bincount(
        seams, None, count
    ).clip(1)
    reach = np.zeros(count)
    np.maximum.at(reach, seams, np.hypot(*(places - means[:, seams])))
    return np.asarray(pixels[(2 * reach > ALONGSIDE * widest)[seams]])


def _tidy(mask: Flags, diameter: float) -> Bytes:
    """Without specks, and without the pinholes that would each become a loop."""
    kept = mask.view(np.uint8)
    kept[[0, -1]] = kept[:, [0, -1]] = 0
    outlines, nesting = cv2.findContours(kept, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    are_holes = nesting[0, :, 3] >= 0 if outlines else np.zeros(0, bool)
    for outline in compress(outlines, are_holes):
        # A hole's outline runs through the pixels around it. Pick's theorem counts those inside.
        if cv2.contourArea(outline) - len(outline) / 2 + 1 < (PINHOLE * diameter) ** 2:
            cv2.fillPoly(kept, [outline], [1])
    for outline in compress(outlines, ~are_holes):
        if math.hypot(*cv2.boundingRect(outline)[2:]) < SPECK * diameter:
            cv2.fillPoly(kept, [outline], [0])
    return kept


def _prune(skeleton: Bytes, radii: np.ndarray, spur: float) -> None:
    """Remove the branches that end less than `spur` beyond the wall of their vessel."""
    pixels, starts, junctions = follow(skeleton)
    ends = pixels[np.stack([starts[:-1], starts[1:] - 1])]
    length = np.hypot(*(np.diff(axis, axis=0)[0] for axis in np.divmod(ends, skeleton.shape[1])))
    joined = junctions.take(ends).sum(axis=0)
    spurs = (joined == 1) & (length < spur + radii[ends].max(axis=0))
    # A nub touches two junctions, side by side.
    spurs |= (joined == 2) & (length < 2) & (np.diff(starts) == 3)
    skeleton.flat[pixels[np.repeat(spurs, np.diff(starts)) & ~junctions.take(pixels)]] = 0
