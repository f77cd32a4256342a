"""How vessels wind, and fill the retina."""

from typing import NamedTuple

import cv2
import numpy as np

from fabc_dask.vessels.curves import Curves, Points, Reals
from fabc_dask.vessels.graph import Graph
from fabc_dask.vessels.junctions import BRANCHING, CROSSING

# Shares of the diameter.
SHORTEST_SHAPE, STRETCH = 1 / 25, 1 / 10
LOOP = 10  # A segment that is this much longer than its chord.
LEAST_TURN = np.radians(8)  # Less is straight.
# Boxes are counted on a grid with so many cells to the diameter.
GRID, BOXES = 256, (4, 8, 16, 32, 64)


class Shapes(NamedTuple):
    """For each segment, in pixels. All are NaN if it is too short to have a shape."""

    chords: Reals
    squared_curvatures: Reals
    tortuosity_densities: Reals


def shapes(curves: Curves, curvatures: Reals, diameter: float) -> Shapes:
    arcs, chords = curves.lengths, np.abs(np.diff(curves.points[curves.ends])[:, 0])
    shaped = np.where((arcs >= SHORTEST_SHAPE * diameter) & (arcs < LOOP * chords), 1, np.nan)
    bending = curves.sums(curves.steps * curvatures**2)
    densities = _tortuosity_densities(curves, curvatures)
    return Shapes(chords * shaped, bending / (arcs * shaped), densities / (arcs * shaped))


def arcs_over_chords(graph: Graph, diameter: float) -> Reals:
    """For each point, of the stretch of its segment around it.

    A longer arc is more tortuous, so whole segments would follow which twigs happen to be found. Only where
    no vessels meet, as in the trace of a single one, is the stretch the whole segment.
    """
    curves, reach = graph.curves, len(graph.curves.points)
    if np.isin(graph.kinds, (BRANCHING, CROSSING)).any():
        reach = round(STRETCH / 2 * diameter / graph.step)
    first, last, along = curves.shifted(-reach), curves.shifted(reach), np.cumsum(curves.steps)
    return (along[last] - along[first]) / np.abs(curves.points[last] - curves.points[first]).clip(1e-9)


def _tortuosity_densities(curves: Curves, curvatures: Reals) -> Reals:
    """Grisan's (n - 1) / n * sum(arc / chord - 1) over n turns. They meet midway along a straight."""
    stretches = np.cumsum((np.diff(np.sign(curvatures), prepend=0) != 0) | (curves.steps == 0))
    bent = np.flatnonzero(np.abs(np.bincount(stretches, curvatures * curves.steps))[stretches] > LEAST_TURN)
    one, following = bent[:-1], bent[1:]
    flips = (curvatures[one] * curvatures[following] < 0) & (curves.owners[one] == curves.owners[following])
    twists = (one[flips] + following[flips]) // 2
    first, last = (np.sort(np.concatenate([ends, twists])) for ends in curves.ends.T)
    along, chords = np.cumsum(curves.steps), np.abs(curves.points[last] - curves.points[first])
    excess = (along[last] - along[first] - chords).clip(0) / chords.clip(1e-9)
    turns, sums = (np.bincount(curves.owners[first], each, len(curves)) for each in (None, excess))
    return np.asarray((turns - 1) / turns * sums, float)


def fractal_dimensions(points: Points, weights: list[Reals], diameter: float) -> list[float]:
    """The box-counting slope of points that are no more than a cell apart, for each set of their `weights`.

    A box counts as its weightiest point, from 0 to 1. Each count is the mean over all positions of the grid.
    """
    y, x = (np.rint((axis - axis.min()) * GRID / diameter).astype(int) for axis in (points.imag, points.real))
    dimensions, (height, width) = [], (y.max() + BOXES[-1], x.max() + BOXES[-1])
    for each in weights:
        grown, counts, side = np.zeros((height, width), np.uint8), [], 1
        np.maximum.at(grown.ravel(), y * width + x, np.rint(255 * each).astype(np.uint8))
        # A box meets the lines at as many positions as the lines, grown by its side, have cells.
        while side < BOXES[-1]:
            grown[side:] = cv2.max(grown[side:], grown[:-side])
            grown[:, side:] = cv2.max(grown[:, side:], grown[:, :-side])
            if (side := 2 * side) in BOXES:
                counts.append(cv2.sumElems(grown)[0] / side**2)
        dimensions.append(float(-np.polyfit(np.log(BOXES), np.log(counts), 1)[0]) if counts[0] else np.nan)
    return dimensions
