"""How vessels wind, branch and fill the retina."""

from typing import NamedTuple

import numpy as np

from fabc_dask.vessels.curves import Curves, Flags, Points, Reals, neighbours
from fabc_dask.vessels.graph import GAP, Graph
from fabc_dask.vessels.junctions import BRANCHING, CROSSING, DISC, END

# Shares of the diameter.
SHORTEST_SHAPE, STRETCH, DAUGHTER = 1 / 25, 1 / 10, 1 / 40
BESIDE = 1 / 150  # A vessel this near a twig's start need not be in line with it.
LOOP = 10  # A segment that is this much longer than its chord.
LEAST_TURN = np.radians(8)  # Less is straight.
# Boxes are counted on a grid with so many cells to the diameter.
GRID, BOXES = 512, (4, 8, 16, 32, 64)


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


def branchings(graph: Graph, diameter: float) -> Reals:
    """How many branchings outside the disc each segment stands for. Each is counted at one segment only.

    A mask often leaves a twig just short of its trunk, or gives it another type. So a segment that nothing
    feeds counts too, if it grows out of the side of another.
    """
    curves, kinds = graph.curves, graph.kinds[graph.nodes]
    nodes, arms, degrees = np.unique(graph.nodes, return_index=True, return_counts=True)
    counts = np.bincount(arms // 2, (degrees - 2).clip(0) * (graph.kinds[nodes] == BRANCHING), len(curves))

    orphans = np.flatnonzero((graph.parents < 0) & (kinds[:, 0] != BRANCHING) & (kinds[:, 0] != DISC))
    tips, others = curves.starts[orphans], np.arange(0, len(curves.points), 2)
    orphan, other = neighbours(curves.points[tips], curves.points[others], GAP * diameter)
    tip, other, orphan = tips[orphan], others[other], orphans[orphan]
    behind, owner = (
        (curves.points[tip] - curves.points[other]) * graph.tangents[tip].conj(),
        curves.owners[other],
    )
    possible = (behind.real > np.abs(behind) / 2 - BESIDE * diameter) & (owner != orphan)
    order = np.flatnonzero(possible & (graph.parents[owner] != orphan))
    order = order[np.argsort(np.abs(behind[order]))]
    nearest = order[np.unique(orphan[order], return_index=True)[1]]
    at_end = (kinds[owner[nearest]] == END) & (np.abs(curves.ends[owner[nearest]] - other[nearest, None]) < 3)
    return counts + np.bincount(orphan[nearest], ~at_end.any(axis=1), len(curves))


def branching_angles(graph: Graph, diameter: float) -> Reals:
    """For each node with one parent and two daughters, the degrees between those. NaN for the others.

    A daughter's direction is that of a straight line through its first stretch outside the junction.
    """
    curves, count = graph.curves, len(graph.places)
    clear = np.cumsum(curves.steps * ~graph.tangled)
    clear -= clear[curves.starts[curves.owners]]
    used = ~graph.tangled & (clear <= DAUGHTER * diameter)
    counts = curves.sums(used)
    centred = used * (clear - (curves.sums(used * clear) / counts.clip(1))[curves.owners])
    directions = curves.sums(centred * curves.points.real) + 1j * curves.sums(centred * curves.points.imag)

    starts, ends = graph.nodes.T
    forks = (
        (graph.kinds == BRANCHING)
        & (np.bincount(starts, None, count) == 2)
        & (np.bincount(ends, None, count) == 1)
    )
    daughters = np.flatnonzero(forks[starts])
    one, other = daughters[np.argsort(starts[daughters])].reshape(-1, 2).T
    between = np.abs(np.angle(directions[one] * directions[other].conj(), deg=True))
    angles = np.full(count, np.nan)
    angles[starts[one]] = np.where(np.minimum(counts[one], counts[other]) >= 4, between, np.nan)
    return angles


def fractal_dimensions(points: Points, subsets: list[Flags], diameter: float) -> list[float]:
    """The box-counting slope of up to eight subsets of the points, which are no more than a cell apart.

    Each count is the mean over all positions of the grid.
    """
    if not len(points):
        return [np.nan] * len(subsets)
    y, x = (np.rint((axis - axis.min()) * GRID / diameter).astype(int) for axis in (points.imag, points.real))
    grown = np.zeros((y.max() + BOXES[-1], x.max() + BOXES[-1]), np.uint8)
    for bit, subset in enumerate(subsets):
        grown[y[subset], x[subset]] |= 1 << bit
    # A box meets the lines at as many positions as the lines, grown by its side, have cells.
    counts, side = [], 1
    while side < BOXES[-1]:
        grown[side:] |= grown[:-side].copy()
        grown[:, side:] |= grown[:, :-side].copy()
        if (side := 2 * side) in BOXES:
            counts.append([np.count_nonzero(grown & 1 << bit) / side**2 for bit in range(len(subsets))])
    return [
        float(-np.polyfit(np.log(BOXES), np.log(each), 1)[0]) if each[0] else np.nan
        for each in np.array(counts).T
    ]
