"""The central retinal artery and vein equivalents, CRAE and CRVE (Knudtson et al. 2003)."""

import math
from collections.abc import Iterable

import numpy as np

from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels.curves import Reals
from fabc_dask.vessels.graph import Graph

# Rings around the disc's centre, in its radii.
ZONES = {"zone_b": (2, 3), "zone_c": (2, 5)}
BRANCHING_COEFFICIENTS = {ARTERY: 0.88, VEIN: 0.95}
WIDEST, FEWEST = 6, 3
# In disc radii. A trunk needs so much measured length to stand for its branches. With them it must span so
# much of zone B, which two pieces of one broken vessel cannot both do.
LEAST_TRUNK, LEAST_SPAN = 0.15, 0.5


def knudtson(widths: Iterable[float], coefficient: float) -> float:
    """Join the widest with the narrowest, and so on inward, and again until one is left."""
    left = sorted(widths)
    while len(left) > 1:
        half = len(left) // 2
        joined = [coefficient * math.hypot(left[i], left[-1 - i]) for i in range(half)]
        left = sorted(joined + left[half : len(left) - half])
    return left[0]


def trunks(
    graph: Graph, widths: Reals, distances: Reals, radius: float, zone: str, at_rim: np.ndarray
) -> Reals:
    """The median width in a zone of each segment that stands for a vessel there, and NaN for the others.

    `widths` and `distances`, in disc radii, are for each point. `at_rim` marks those where the view ends.
    """
    curves, (inner, outer) = graph.curves, ZONES[zone]
    inside = (distances >= inner) & (distances <= outer)
    calibres = curves.medians(np.where(inside, widths, np.nan))
    measured = curves.sums(curves.steps * (inside & ~np.isnan(widths))) >= LEAST_TRUNK * radius
    nearest = np.minimum.reduceat(np.where(inside, distances, np.inf), curves.starts[:-1])
    furthest = np.maximum.reduceat(np.where(at_rim, np.inf, distances), curves.starts[:-1])

    parents, chosen = graph.parents.tolist(), np.zeros(len(curves), bool)
    for segment in np.flatnonzero(np.isfinite(nearest)).tolist():
        above, line = parents[segment], [segment]
        while above >= 0 and np.isfinite(nearest[above]):
            line.append(above)
            above = parents[above]
        start = nearest[line].min()
        if min(furthest[segment], ZONES["zone_b"][1]) - start >= LEAST_SPAN and measured[line].any():
            chosen[next(each for each in reversed(line) if measured[each])] = True
    return np.where(chosen, calibres, np.nan)


def widest(calibres: Reals) -> np.ndarray:
    """The indices of up to six that are not NaN."""
    order = np.argsort(-calibres)[:WIDEST]
    return order[~np.isnan(calibres[order])]
