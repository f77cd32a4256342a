"""The central retinal artery and vein equivalents, CRAE and CRVE (Knudtson et al. 2003).

`distances` are those of a graph's points from the disc's centre, in its radii.
"""

import math
from collections.abc import Iterable

import numpy as np

from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels.curves import Flags, Reals, neighbours
from fabc_dask.vessels.graph import Graph
from fabc_dask.vessels.junctions import CONTACT

# Rings around the disc's centre, in its radii.
ZONES = {"zone_b": (2, 3), "zone_c": (2, 5)}
BRANCHING_COEFFICIENTS = {ARTERY: 0.88, VEIN: 0.95}
WIDEST, FEWEST = 6, 3
# Where a vessel is measured to check its width in zone B, or to stand in for it.
BEFORE, BEYOND = (1.2, 2), (3, 4.5)
LEAST_MEASURED, FEWEST_POINTS = 0.4, 8
# Two vessels that run as one look so many times as wide as either does once they have parted.
MERGED = 1.4, 2.4
SWELLING = 1.2  # If it is less than so many times as wide as before, no neighbour has joined it.
CIRCLES = np.linspace(*ZONES["zone_b"], 21)
# A piece that is thinner than this share of its branch is not its trunk.
THINNEST_TRUNK = 0.75


def knudtson(widths: Iterable[float], coefficient: float) -> float:
    """Join the widest with the narrowest, and so on inward, and again until one is left."""
    left = sorted(widths)
    while len(left) > 1:
        half = len(left) // 2
        joined = [coefficient * math.hypot(left[i], left[-1 - i]) for i in range(half)]
        left = sorted(joined + left[half : len(left) - half])
    return left[0]


def zone_calibres(graph: Graph, widths: Reals, distances: Reals, leaving: Flags, zone: str) -> Reals:
    """The median of the measured `widths` of each segment in a zone, and NaN for the other segments.

    A trunk that branches as soon as it has entered, or that is `leaving` the view first, is measured just
    before. One that cannot be measured, or that runs as one with a neighbour, gets the width that it has
    further out, or that its branches imply.
    """
    curves, (inner, outer) = graph.curves, ZONES[zone]
    nearest, furthest = curves.extremes(distances)

    def within(start: Reals | float, stop: float) -> list[float]:
        inside = (distances >= start) & (distances <= stop)
        return list(curves.medians(np.where(inside, widths, np.nan), FEWEST_POINTS).tolist())

    own = within((furthest - LEAST_MEASURED).clip(1, inner)[curves.owners], outer)
    before, beyond = within(*BEFORE), within(*BEYOND)

    before = np.where(np.isnan(before) & leaving, curves.medians(widths, 3), before).tolist()

    shared = _shared(graph, distances, np.nan_to_num(own))

    def calibre(segment: int) -> float:
        earlier, width, further = before[segment], own[segment], beyond[segment]
        if math.isnan(further):
            branches = np.flatnonzero((graph.parents == segment) & (nearest < BEYOND[1])).tolist()
            if known := [each for each in map(calibre, branches) if each > 0]:
                coefficient = BRANCHING_COEFFICIENTS.get(graph.types[segment], 1)
                further = max(*known, coefficient * math.hypot(*known))
        if math.isnan(width):
            return further if math.isnan(earlier) or earlier > MERGED[0] * further else earlier
        swollen = width / further < MERGED[1] and not width < SWELLING * earlier
        return further if width > MERGED[0] * further and (swollen or shared[segment]) else width

    calibres = np.full(len(curves), np.nan)
    for segment in np.flatnonzero(
        ((furthest >= inner) | (leaving & ~graph.in_disc)) & (nearest <= CIRCLES[-1])
    ).tolist():
        calibres[segment] = calibre(segment)
    return calibres


def _shared(graph: Graph, distances: Reals, widths: Reals) -> Flags:
    """The segments from whose side a vessel of the other type, which nothing feeds, starts near zone B."""
    curves, shared = graph.curves, np.zeros(len(widths), bool)
    first, last = distances[curves.ends].T
    orphans = np.flatnonzero(
        (graph.parents < 0) & (first > CIRCLES[0]) & (first < BEYOND[1]) & (last > first + 0.5)
    )
    tips = curves.points[curves.starts[orphans]]
    orphan, point = neighbours(tips, curves.points, widths.max(initial=0))
    owner = curves.owners[point]
    touches = np.abs(tips[orphan] - curves.points[point]) < widths[owner]
    shared[owner[touches & (graph.types[owner] != graph.types[orphans[orphan]])]] = True
    return shared


def trunks(graph: Graph, calibres: Reals, distances: Reals, leaving: Flags, kind: int) -> list[int]:
    """The segments that stand for the widest vessels of one type, of those that have `calibres`.

    Each circle in zone B gives the trunks of the vessels that it meets, so a broken vessel counts once. A gap
    or a wrong type spoils only some circles, and mostly by losing a vessel. So the circle at the upper
    quartile of their equivalents decides.
    """
    nearest, furthest = graph.curves.extremes(distances)
    # A vessel that is `leaving` the view goes on, and was there before it parted from one of the other type.
    emerges = (graph.kinds[graph.nodes[:, 0]] == CONTACT) & (graph.parents < 0) & (furthest - nearest > 0.5)
    nearest[emerges], furthest[leaving] = 0, np.inf

    segments = np.flatnonzero((graph.types == kind) & (calibres > 0))
    roots, candidates = segments.copy(), set(segments.tolist())
    for i, segment in enumerate(segments):
        while (segment := graph.parents[segment]) in candidates:
            if calibres[segment] >= THINNEST_TRUNK * calibres[roots[i]]:
                roots[i] = segment
    widths, coefficient = calibres.tolist(), BRANCHING_COEFFICIENTS[kind]
    choices = [
        sorted(set(roots[met].tolist()), key=widths.__getitem__)[-WIDEST:]
        for met in (nearest[segments] <= CIRCLES[:, None]) & (furthest[segments] >= CIRCLES[:, None])
    ]
    choices.sort(key=lambda some: knudtson([widths[root] for root in some] or [0], coefficient))
    return choices[len(choices) * 3 // 4]
