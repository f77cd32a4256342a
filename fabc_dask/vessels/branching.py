"""How often vessels branch, and at what angles."""

import numpy as np

from fabc_dask.vessels.curves import Reals, neighbours
from fabc_dask.vessels.graph import Graph
from fabc_dask.vessels.junctions import BRANCHING, DISC

# Shares of the diameter. A branching counts not at all and in full: by the length of its shorter daughter,
# and by the gap that the mask leaves before it.
SUPPORTED, ATTACHED = (1 / 100, 1 / 25), (1 / 18, 1 / 40)
BESIDE = 1 / 150  # A vessel this near a twig's start need not be in line with it.
DAUGHTER = 1 / 40


def branchings(graph: Graph, diameter: float) -> Reals:
    """How many branchings outside the disc each segment stands for. Each is counted at one segment only.

    A doubtful one counts in part, so that the sum does not jump when a mask gains or loses a few pixels.
    """
    reaches = _reaches(graph) / diameter
    return _at_nodes(graph, reaches) + _over_gaps(graph, reaches, diameter)


def _reaches(graph: Graph) -> Reals:
    """The longest way from each segment's start to a tip."""
    lengths, parents = graph.curves.lengths, graph.parents
    fed, reaches = np.flatnonzero(parents >= 0), lengths
    for _ in lengths:
        beyond = np.zeros(len(lengths))
        np.maximum.at(beyond, parents[fed], reaches[fed])
        if np.array_equal(reaches, reaches := lengths + beyond):
            break
    return reaches


def _at_nodes(graph: Graph, reaches: Reals) -> Reals:
    """The arm that feeds a node, and its longest, are the vessel itself. The others branch off."""
    support = np.column_stack([np.interp(reaches, SUPPORTED, (0, 1)), np.ones(len(reaches))]).ravel()
    arms = np.lexsort((-support, graph.nodes.ravel()))
    nodes = graph.nodes.flat[arms]
    arms = arms[
        (np.arange(len(arms)) - np.searchsorted(nodes, nodes) >= 2) & (graph.kinds[nodes] == BRANCHING)
    ]
    return np.bincount(arms // 2, support[arms], len(reaches)).astype(float)


def _over_gaps(graph: Graph, reaches: Reals, diameter: float) -> Reals:
    """A mask often leaves a twig just short of its trunk, or gives it another type.

    So a segment that nothing feeds counts too, if it grows out of the side of another.
    """
    curves, others = graph.curves, np.arange(0, len(graph.curves.points), 2)
    orphans = np.flatnonzero(
        (graph.parents < 0) & ~np.isin(graph.kinds[graph.nodes[:, 0]], (BRANCHING, DISC))
    )
    tips = curves.starts[orphans]
    orphan, other = neighbours(curves.points[tips], curves.points[others], ATTACHED[0] * diameter)
    tip, other, orphan = tips[orphan], others[other], orphans[orphan]
    behind = (curves.points[tip] - curves.points[other]) * graph.tangents[tip].conj() / diameter
    gaps, trunk = np.abs(behind), curves.owners[other]
    order = np.flatnonzero(
        (behind.real > gaps / 2 - BESIDE) & (trunk != orphan) & (graph.parents[trunk] != orphan)
    )
    order = order[np.argsort(gaps[order])]
    nearest = order[np.unique(orphan[order], return_index=True)[1]]
    orphan, other, trunk = orphan[nearest], other[nearest], trunk[nearest]
    onward = reaches[trunk] - (other - curves.starts[trunk]) * graph.step / diameter
    support = np.interp(np.minimum(reaches[orphan], onward), SUPPORTED, (0, 1))
    attached = np.interp(gaps[nearest], ATTACHED[::-1], (1, 0))
    return np.bincount(orphan, support * attached, len(curves)).astype(float)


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
