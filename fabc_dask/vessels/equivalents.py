"""The central retinal artery and vein equivalents, CRAE and CRVE (Knudtson et al. 2003).

`distances` are those of a graph's points from the disc's centre, in its radii.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels.curves import Flags, Reals, neighbours
from fabc_dask.vessels.graph import Graph
from fabc_dask.vessels.junctions import CONTACT
from fabc_dask.vessels.skeleton import Positions

# Rings around the disc's centre, in its radii.
ZONES = {"zone_b": (2, 3), "zone_c": (2, 5)}
BRANCHING_COEFFICIENTS = {ARTERY: 0.88, VEIN: 0.95}
WIDEST, FEWEST = 6, 3
CIRCLES = np.linspace(*ZONES["zone_b"], 21)
# A width outside its zone counts less and less, and not at all from so many radii away.
MARGIN = 1
# What a width counts that the photograph did not give. It decides only where next to none was measured.
STAND_IN = 0.05
# A trunk is at most so many times as wide as its course in this ring implies. If it looks wider, a neighbour
# runs with it, and has parted from it there.
TAPER, PARTED = 1.25, (3, 4.5)
# A loose branch starts within so many of its trunk's widths, and that has at least this share of its width.
BESIDE, HOST = 2.5, 0.9
# What goes outward by less than so many radii is a piece of a junction, and no trunk.
STUB = 0.3


def knudtson(widths: Iterable[float], coefficient: float) -> float:
    """Join the widest with the narrowest, and so on inward, and again until one is left."""
    left = sorted(widths)
    while len(left) > 1:
        half = len(left) // 2
        joined = [coefficient * math.hypot(left[i], left[-1 - i]) for i in range(half)]
        left = sorted(joined + left[half : len(left) - half])
    return left[0]


class Course(NamedTuple):
    """The widths that a trunk has or implies at each point, and the most that it can have, or NaN."""

    widths: Reals
    trust: Reals
    distances: Reals
    at_most: float


class Trunks:
    """The vessels that reach zone B, or that are `leaving` the view before it, each as its first segment.

    `widths` has one for each point, and `measured` says which of them the photograph gave.
    """

    def __init__(
        self, graph: Graph, widths: Reals, measured: Flags, distances: Reals, leaving: Flags
    ) -> None:
        self._graph, curves = graph, graph.curves
        nearest, furthest = curves.extremes(distances)
        # A vessel goes on out of view, and was there before it parted from one of the other type.
        furthest[leaving & ~graph.in_disc] = np.inf
        segments = np.flatnonzero((furthest >= CIRCLES[0]) & (nearest <= CIRCLES[-1]) & (graph.types > 0))
        emerges = (
            (graph.kinds[graph.nodes[:, 0]] == CONTACT) & (graph.parents < 0) & (furthest - nearest > 0.5)
        )
        nearest[emerges] = 0
        self._met = (nearest[segments] <= CIRCLES[:, None]) & (furthest[segments] >= CIRCLES[:, None])

        calibres, trust = curves.medians(widths), np.where(measured, 1, STAND_IN)
        # A branch that the mask leaves loose is no vessel of its own.
        (orphans, hosts), parents = _beside(graph, distances, calibres), graph.parents.copy()
        loose = (graph.types[orphans] == graph.types[hosts]) & (calibres[hosts] > HOST * calibres[orphans])
        parents[orphans[loose]] = hosts[loose]
        fed = np.isin(parents, segments) & (graph.types[parents] == graph.types)
        self._roots = segments.copy()
        for _ in segments:
            if not (rising := fed[self._roots]).any():
                break
            self._roots[rising] = parents[self._roots[rising]]
        courses = {
            root: _course(graph, calibres, widths, trust, distances, root)
            for root in set(self._roots.tolist())
        }
        self._courses = {root: course for root, course in courses.items() if np.ptp(course.distances) >= STUB}

    def calibres(self, zone: str) -> Reals:
        """The width of each trunk in a zone, and NaN for the other segments."""
        (inner, outer), calibres = ZONES[zone], np.full(len(self._graph.curves), np.nan)
        for root, (widths, trust, distances, at_most) in self._courses.items():
            nearness = np.interp(distances, (inner - MARGIN, inner, outer, outer + MARGIN), (0, 1, 1, 0))
            calibres[root] = min(_interquartile_mean(widths, trust * nearness), at_most)
        return calibres

    def widest(self, calibres: Reals, kind: int) -> list[int]:
        """The trunks of one type that make its equivalent.

        Each circle in zone B gives the trunks of the vessels that it meets, so a broken vessel counts once.
        A gap or a wrong type spoils only some circles, and mostly by losing a vessel. So the circle at the
        upper quartile of their equivalents decides.
        """
        widths, coefficient = calibres.tolist(), BRANCHING_COEFFICIENTS[kind]
        choices = [
            sorted(set(self._roots[met].tolist()), key=widths.__getitem__)[-WIDEST:]
            for met in self._met & (self._graph.types[self._roots] == kind) & (calibres[self._roots] > 0)
        ]
        choices.sort(key=lambda some: knudtson([widths[root] for root in some] or [0], coefficient))
        return choices[len(choices) * 3 // 4]


def _course(
    graph: Graph, calibres: Reals, widths: Reals, trust: Reals, distances: Reals, segment: int
) -> Course:
    """Out from a segment along the widest branch of its own type.

    Past a twig a vessel is nearly what it was. Past an even fork it says little about its trunk.
    """
    parts, scale, share, starts = [], 1.0, 1.0, graph.curves.starts
    while True:
        points = slice(starts[segment], starts[segment + 1])
        parts.append((scale * widths[points], share * trust[points], distances[points]))
        branches = np.flatnonzero((graph.parents == segment) & (graph.types == graph.types[segment]))
        if not len(branches) or distances[points][-1] > ZONES["zone_c"][1]:
            break
        segment = branches[calibres[branches].argmax()]
        together = math.hypot(*calibres[branches]) / calibres[segment]
        scale *= max(1, BRANCHING_COEFFICIENTS.get(graph.types[segment], 1) * together)
        share /= together**4
    widths, trust, distances = np.hstack(parts)
    further = _interquartile_mean(widths, trust * (distances > PARTED[0]) * (distances < PARTED[1]))
    return Course(widths, trust, distances, TAPER * further)


def _interquartile_mean(values: Reals, weights: Reals) -> float:
    if not (total := weights.sum()):
        return np.nan
    order = np.argsort(values)
    return float(
        2 * values[order] @ np.diff((weights[order].cumsum() / total).clip(0.25, 0.75), prepend=0.25)
    )


def _beside(graph: Graph, distances: Reals, calibres: Reals) -> tuple[Positions, Positions]:
    """Segments that nothing feeds and that start near zone B, each with one that passes their start.

    The nearest pairs come last.
    """
    curves = graph.curves
    first, last = distances[curves.ends].T
    orphans = np.flatnonzero(
        (graph.parents < 0) & (first > CIRCLES[0]) & (first < PARTED[1]) & (last > first + 0.5)
    )
    tips = curves.points[curves.starts[orphans]]
    orphan, point = neighbours(tips, curves.points, BESIDE * np.nan_to_num(calibres).max(initial=0))
    hosts = curves.owners[point]
    gaps, orphans = np.abs(tips[orphan] - curves.points[point]) / calibres[hosts], orphans[orphan]
    pairs = np.flatnonzero((gaps < BESIDE) & (first[hosts] < first[orphans]))
    pairs = pairs[np.argsort(-gaps[pairs])]
    return orphans[pairs], hosts[pairs]
