"""The vessel graph: nodes, and segments of one type each that run from the disc outward."""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.vessels.centrelines import STEP, centrelines, votes, winners
from fabc_dask.vessels.curves import Curves, Flags, Points, Reals, neighbours, runs
from fabc_dask.vessels.junctions import BRANCHING, CONTACT, DISC, END
from fabc_dask.vessels.skeleton import Bytes, Positions
from fabc_dask.vessels.tracing import trace

# Shares of the diameter: a type must hold so far on each side, and a vessel is followed over such a gap.
TYPE_REACH, GAP = 1 / 50, 1 / 30
GAP_BEND = math.radians(70)
# No vessel turns by so many degrees between two chords of this share of the diameter. Two vessels meet there.
HAIRPINS = {1 / 55: 105, 1 / 14: 155}
# Blood would take a way along the vessels that is up to so many times the straight one.
DETOUR = 3
# No vessel comes half so many disc radii nearer the disc within so many, and leaves as fast.
RETURN = 1.2


class Circle(NamedTuple):
    centre: complex
    radius: float

    def distances(self, points: Points) -> Reals:
        """From the centre, in radii."""
        return np.abs(points - self.centre) / self.radius


class Graph(NamedTuple):
    """In the photograph's pixels. A segment runs through crossings, and ends at any other node."""

    curves: Curves
    step: float  # Between points.
    # For each point.
    tangents: Points
    curvatures: Reals
    mask_widths: Reals
    tangled: Flags
    # For each segment.
    types: Positions
    parents: Positions  # The segment that feeds it, or -1.
    nodes: Positions  # (segment, 2)
    in_disc: Flags
    # For each node.
    places: Points
    kinds: NDArray[np.str_]


def vessel_graph(mask: Flags, types: Bytes | None, fov: Flags, diameter: float, disc: Circle | None) -> Graph:
    """The graph of a mask, whose field of view is `diameter` pixels across.

    Without a disc, each tree grows from its widest segment.
    """
    tracing = trace(mask, types, fov, diameter)
    lines = centrelines(tracing)
    whole = Curves(tracing.to_photograph(lines.curves.points), lines.curves.starts)
    step = STEP / tracing.zoom
    ballots = votes(tracing, lines.curves.points) * ~lines.tangled
    away = disc.distances(whole.points) if disc else np.full(len(whole.points), np.nan)
    cuts, cut_kinds = _cuts(whole, ballots, away, diameter / step, disc.radius / step if disc else 0)

    # Each cut ends one segment and starts another, at two nodes in one place.
    new = len(lines.places) + 2 * np.arange(len(cuts))
    places = np.concatenate([tracing.to_photograph(lines.places), np.repeat(whole.points[cuts], 2)])
    kinds = np.array([*lines.kinds, *np.repeat(cut_kinds, 2)], "U9")
    if disc:
        kinds[disc.distances(places) < 1] = DISC
    ends = np.concatenate([whole.ends, np.column_stack([cuts, cuts])])
    nodes = np.concatenate([lines.nodes, np.column_stack([new + 1, new])])
    order = np.argsort(ends, axis=0)
    ends, nodes = np.take_along_axis(ends, order, 0), np.take_along_axis(nodes, order, 0)

    taken, starts = runs(*ends.T)
    curves = Curves(whole.points[taken], starts)
    segment_types = winners(curves.sums(ballots[taken] + 1e-3 * votes(tracing, lines.curves.points[taken])))
    if disc:
        entries = DETOUR * np.abs(places - disc.centre)
    else:
        widths = curves.medians(lines.widths[taken]) * (curves.lengths > GAP * diameter)
        entries = np.zeros(len(places))
        np.minimum.at(entries, nodes, -diameter * (1e3 * widths[:, None] + (kinds[nodes] != BRANCHING)))
    gaps = _gaps(curves, np.isin(kinds[nodes], (END, CONTACT)), segment_types, GAP * diameter)
    backwards, parents = _flow(nodes, curves.lengths, gaps, entries)
    ends[backwards], nodes[backwards] = ends[backwards, ::-1], nodes[backwards, ::-1]

    taken, _ = runs(*ends.T)
    points, tangents, curvatures = Curves(whole.points[taken], starts).smoothed(
        lines.sigmas[taken] / tracing.zoom
    )
    return Graph(
        Curves(points, starts),
        step,
        tangents,
        curvatures,
        lines.widths[taken] / tracing.zoom,
        lines.tangled[taken],
        segment_types,
        parents,
        nodes,
        away[ends.sum(axis=1) // 2] < 1,
        places,
        kinds,
    )


def _cuts(
    curves: Curves, ballots: Reals, away: Reals, steps_across: float, radius: float
) -> tuple[Positions, list[str]]:
    """Where a centreline passes the disc's edge, changes its type or turns back, and the kinds of node.

    `away` is each point's distance from the disc in its radii, and `radius` that of the disc in steps.
    """
    index, points = np.arange(len(curves.points)), curves.points
    before, after, inside = curves.shifted(-1), curves.shifted(1), away < 1

    reach = math.ceil(TYPE_REACH * steps_across)
    sides = np.sign(curves.running_sums(ballots, reach))
    sides = sides[np.maximum.accumulate(np.where((sides != 0) | (before == index), index, 0))]
    changes = (sides * sides[before] < 0) & (
        curves.shifted(reach // 2) - curves.shifted(-(reach // 2)) >= reach - 1
    )

    turns = np.zeros(len(points))
    for share, most in HAIRPINS.items():
        ahead, behind = (points[curves.shifted(way * math.ceil(share * steps_across))] for way in (1, -1))
        turns = np.maximum(
            turns, np.abs(np.angle((ahead - points) * (points - behind).conj(), deg=True)) / most
        )
    hairpins = (turns > 1) & (turns > turns[before]) & (turns >= turns[after])
    rises = np.minimum(*(away[curves.shifted(way * math.ceil(RETURN * radius))] for way in (1, -1))) - away
    hairpins |= (rises > RETURN / 2) & (away < away[before]) & (away <= away[after]) & ~inside

    kinds = np.select([inside != inside[before], changes, hairpins], [1, 2, 3])
    cuts = np.flatnonzero(kinds * (curves.shifted(2) - curves.shifted(-2) == 4))
    cuts = cuts[np.diff(cuts, prepend=-2) >= 2]
    return cuts, [(DISC, CONTACT, END)[kind - 1] for kind in kinds[cuts]]


def _gaps(curves: Curves, loose: Flags, types: Positions, widest: float) -> list[tuple[int, int, float]]:
    """Loose ends of one type that face each other, as indices into `curves.ends.flat`, and how far."""
    arms = np.flatnonzero(loose)
    tips = curves.points[curves.ends.flat[arms]]
    behind = np.column_stack([curves.shifted(5)[curves.ends[:, 0]], curves.shifted(-5)[curves.ends[:, 1]]])
    anchors = curves.points[behind.flat[arms]]
    one, other = neighbours(tips, tips, widest)
    line, lengths = (anchors[other] - anchors[one]).conj(), np.abs(tips[other] - tips[one])
    bends = np.abs(np.angle((tips - anchors)[one] * line)) + np.abs(np.angle((anchors - tips)[other] * line))
    one, other = arms[one], arms[other]
    facing = (bends < GAP_BEND) & (one // 2 < other // 2) & (types[one // 2] == types[other // 2])
    return list(zip(one[facing].tolist(), other[facing].tolist(), lengths[facing].tolist(), strict=True))


def _flow(
    nodes: Positions, lengths: Reals, gaps: list[tuple[int, int, float]], entries: Reals
) -> tuple[Flags, Positions]:
    """Which segments must be turned, and their parents: by shortest paths, which may start at any node for
    the price of its entry.
    """
    ways: dict[int, list[tuple[int, float, int]]] = defaultdict(list)
    links = [(2 * segment, 2 * segment + 1, length) for segment, length in enumerate(lengths.tolist())]
    at = nodes.ravel().tolist()
    for one, other, length in links + gaps:
        ways[at[one]].append((at[other], length, one // 2))
        ways[at[other]].append((at[one], length, other // 2))
    ranks, feeders = [-1] * len(entries), [-1] * len(entries)
    queue, rank = sorted((cost, node, -1) for node, cost in enumerate(entries.tolist())), 0
    while queue:
        cost, node, feeder = heapq.heappop(queue)
        if ranks[node] < 0:
            ranks[node], feeders[node], rank = rank, feeder, rank + 1
            for other, length, segment in ways[node]:
                if ranks[other] < 0:
                    heapq.heappush(queue, (cost + length, other, segment))
    reached = np.array(ranks, np.intp)[nodes]
    backwards = reached[:, 1] < reached[:, 0]
    first = np.where(backwards, nodes[:, 1], nodes[:, 0])
    parents = np.array(feeders, np.intp)[first]
    # Over a gap, a way can come from the start of a segment, which feeds nothing.
    earlier = reached.max(axis=1)[parents] <= reached.min(axis=1)
    return backwards, np.where(earlier & (parents != np.arange(len(parents))), parents, -1)
