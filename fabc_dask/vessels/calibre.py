"""The width of a vessel along its normal, between sub-pixel edges (after Bankhead et al. 2012).

An edge lies where the profile is halfway between the vessel's darkest value and the background on that side.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.vessels.centrelines import Centrelines, Reals, sample

EVERY = 3  # Of the centrelines' points.
# A profile's samples. The outermost on each side are its background, and the middle ones hold the vessel.
SAMPLES, OUTER, MIDDLE = 41, 4, slice(12, 29)
FAINTEST = 1.5  # Grey levels.


def calibres(
    lines: Centrelines, plane: NDArray[np.uint8], mask: NDArray[np.bool_], fov: NDArray[np.bool_]
) -> Reals:
    """A width in pixels for each point, from a plane in which vessels are dark.

    It is NaN between the points that are measured, and where another vessel or the rim is in the way.
    """
    points, tangents = lines.points[::EVERY, None], lines.tangents[::EVERY, None]
    reach = 2 * lines.radii[::EVERY] + 2 / lines.zoom
    across = points + 1j * tangents * reach[:, None] * np.linspace(-1, 1, SAMPLES)
    outer = np.ascontiguousarray(across[:, [0, OUTER, -1 - OUTER, -1]])
    on_vessel, inside = (sample(area.view(np.uint8), outer, cv2.INTER_NEAREST) for area in (mask, fov))
    clear = np.flatnonzero((inside > on_vessel).all(axis=1))

    along = (across[clear] + tangents[clear] * step / lines.zoom for step in (-1, 0, 1))
    profiles = np.array([sample(plane, line, cv2.INTER_CUBIC) for line in along], np.float32).mean(axis=0)
    darkest = profiles[:, MIDDLE].min(axis=1)
    width = SAMPLES - 1 - _edge(profiles, darkest) - _edge(profiles[:, ::-1], darkest)
    widths = np.full(len(lines.points), np.nan)
    widths[EVERY * clear] = width * 2 * reach[clear] / (SAMPLES - 1)
    return widths


def _edge(profiles: np.ndarray, darkest: np.ndarray) -> np.ndarray:
    """How many samples from its start each profile first falls to half its depth. Coming from outside, it
    takes no notice of a central light reflex.
    """
    background = profiles[:, :OUTER].mean(axis=1)
    level = (background + darkest) / 2
    first = (profiles <= level[:, None]).argmax(axis=1)
    rows = np.flatnonzero((first >= OUTER) & (background - darkest >= FAINTEST))
    above, below = profiles[rows, first[rows] - 1], profiles[rows, first[rows]]
    edges = np.full(len(profiles), np.nan)
    edges[rows] = first[rows] - (level[rows] - below) / (above - below)
    return edges
