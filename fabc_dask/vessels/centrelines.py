"""From a skeleton's pixels to centrelines that run through crossings and in the middle of their vessels."""

from typing import NamedTuple

import cv2
import numpy as np

from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels.curves import Curves, Flags, Points, Reals, nearest, offsets, runs, sample
from fabc_dask.vessels.junctions import Arms, Untangled
from fabc_dask.vessels.skeleton import Positions
from fabc_dask.vessels.tracing import COVERED, Tracing

STEP = 2  # Traced pixels between points.
SMOOTHING = 1 / 110  # Of the diameter.
LEAST_SMOOTHING = 4  # The mask's own pixels, whose steps must not show as bends.
LONGEST_TAIL = 60


class Centrelines(NamedTuple):
    """In traced pixels. `nodes` is (curve, 2), into `places` and `kinds`. The rest is for each point."""

    curves: Curves
    nodes: Positions
    places: Points
    kinds: list[str]
    widths: Reals  # Of the mask.
    sigmas: Reals
    tangled: Flags  # Inside a junction.


def centrelines(tracing: Tracing) -> Centrelines:
    paths = tracing.paths
    arms, distorted = _arms(tracing)
    junctions = Untangled(arms, paths.lengths)
    chains = junctions.chains()
    entered = np.array([arm for chain in chains for arm in chain], np.intp)
    nodes = np.array([[chain[0], chain[-1] ^ 1] for chain in chains], np.intp).reshape(-1, 2)

    # A vessel goes straight through a crossing, and not where the skeleton does.
    trims = np.where(np.array(junctions.partners) >= 0, distorted, _tails(tracing, arms))
    kept = paths.ends.ravel() + _inwards(paths) * trims
    pixels, starts = runs(kept[entered], kept[entered ^ 1])
    rough = Curves(paths.points[pixels], starts[offsets(np.array(list(map(len, chains))))])
    curves, radii = rough.resampled(1, nearest(tracing.radii, rough.points))
    least = max(SMOOTHING * tracing.diameter, LEAST_SMOOTHING * tracing.zoom)
    curves, radii = Curves(curves.smoothed(np.maximum(0.6 * radii, least / 3))[0], curves.starts).resampled(
        STEP, radii
    )
    sigmas = np.maximum(0.6 * radii, least)
    points, tangents, _ = curves.smoothed(sigmas)

    tangled = nearest(_junction_areas(tracing, arms, junctions.bridges), points) > 0
    shifts, widths = _middle(points, 1j * tangents, radii, tracing.coverage)
    points += 1j * tangents * shifts * ~tangled
    free = arms.junctions[nodes] < 0
    ends, outwards = curves.ends[free], (tangents[curves.ends] * [-1, 1])[free]
    points[ends] = _tips(points[ends], outwards, widths[ends], tracing.coverage)
    nodes, places = np.array(junctions.nodes, np.intp)[nodes], np.array(junctions.places, complex)
    places[nodes[free]] = points[ends]
    return Centrelines(Curves(points, curves.starts), nodes, places, junctions.kinds, widths, sigmas, tangled)


def votes(tracing: Tracing, points: Points) -> Reals:
    """1 on an artery, -1 on a vein, and else 0."""
    types = nearest(tracing.types, points)
    return np.asarray((types == ARTERY).astype(float) - (types == VEIN))


def winners(totals: Reals) -> Positions:
    """The type that sums of `votes` stand for."""
    return np.select([totals > 0, totals < 0], [ARTERY, VEIN]).astype(np.intp)


def _inwards(paths: Curves) -> Positions:
    return np.tile([1, -1], len(paths))


def _arms(tracing: Tracing) -> tuple[Arms, Positions]:
    """The arms, and how many of each one's pixels its junction has bent."""
    paths = tracing.paths
    ends, counts = paths.ends.ravel(), np.repeat(np.diff(paths.starts), 2)
    tips = paths.points[ends]
    junctions = nearest(cv2.connectedComponents(tracing.junctions.view(np.uint8))[1], tips) - 1
    radii = nearest(tracing.radii, tips).astype(float)
    bent = np.minimum(1.5 * radii + 1, (counts - 1) // 3).astype(np.intp)
    reach = np.minimum(bent + np.maximum(3 * radii, tracing.diameter / 80), counts - 1).astype(np.intp)
    near, far = (paths.points[ends + _inwards(paths) * steps] for steps in (bent, reach))
    types = np.repeat(winners(paths.sums(votes(tracing, paths.points))), 2)
    return Arms(junctions, tips, radii, (near + far) / 2, np.sign(far - near), types), bent


def _tails(tracing: Tracing, arms: Arms) -> Positions:
    """Thinning leaves a crooked tail in a wide vessel's end. So many pixels lead to past the full width."""
    paths, steps = tracing.paths, np.arange(LONGEST_TAIL)
    counts = np.repeat(np.diff(paths.starts), 2)
    free = np.flatnonzero((arms.junctions < 0) & (counts > 9))
    inside = np.minimum(steps, (counts[free, None] - 1) // 3 - 1) * _inwards(paths)[free, None]
    radii = nearest(tracing.radii, paths.points)[paths.ends.ravel()[free, None] + inside]
    full = (radii * (steps < 2 * radii.max(axis=1, keepdims=True).astype(int))).max(axis=1, keepdims=True)
    tails = np.zeros(len(counts), np.intp)
    tails[free] = np.argmax(radii >= full - 1, axis=1) + 2
    return tails


def _junction_areas(tracing: Tracing, arms: Arms, bridges: list[int]) -> np.ndarray:
    areas = np.zeros(tracing.coverage.shape, np.uint8)
    tips = np.column_stack([arms.tips.real, arms.tips.imag]).astype(int).tolist()
    reaches = np.rint(1.5 * arms.radii + 1).astype(int).tolist()
    for arm in np.flatnonzero(arms.junctions >= 0).tolist():
        cv2.circle(areas, tips[arm], reaches[arm], [1], cv2.FILLED)
    for path in bridges:
        cv2.line(areas, tips[2 * path], tips[2 * path + 1], [1], 2 * reaches[2 * path])
    return areas


def _middle(points: Points, normals: Points, radii: Reals, coverage: np.ndarray) -> tuple[Reals, Reals]:
    """How far the vessel's middle is, no further than the skeleton can be off, and the mask's width there."""
    reach, shares = radii + 1.5, np.linspace(-1, 1, 15)
    weights = sample(coverage, points[:, None] + (normals * reach)[:, None] * shares) + 1e-6
    totals = weights.sum(axis=1)
    return (reach * (weights @ shares) / totals).clip(-1, 1), totals * reach * (shares[1] - shares[0])


def _tips(points: Points, outwards: Points, widths: Reals, coverage: np.ndarray) -> Points:
    """A vessel ends at the centre of the last disc that fits in it: half its width before its tip."""
    ahead = (widths[:, None] + 6) * np.linspace(0, 1, 40)
    covered = np.minimum.accumulate(sample(coverage, points[:, None] + outwards[:, None] * ahead), axis=1)
    tips = np.trapezoid(covered, ahead) / np.maximum(covered[:, 0], COVERED)
    return points + outwards * np.maximum(tips - widths / 2, 0)
