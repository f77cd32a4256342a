"""Parts of the retina that are fixed to the disc and the fovea, and so are the same in any camera."""

from typing import NamedTuple

import numpy as np

from fabc_dask.vessels.curves import Flags, Points, Reals, sample
from fabc_dask.vessels.equivalents import ZONES
from fabc_dask.vessels.graph import Circle, Graph

# In distances from the disc to the fovea.
MACULA, TEMPORAL = 0.6, 0.8
ARCADE_CIRCLES, ARCADE_BAND = np.linspace(0.5, 0.9, 9), 0.025
# In degrees from the line to the fovea.
ARCADE_SECTOR = 15, 100
LATTICE = 96


class Ring(NamedTuple):
    centre: complex
    inner: float
    outer: float

    def holds(self, points: Points) -> Flags:
        distances = np.abs(points - self.centre)
        return (distances >= self.inner) & (distances <= self.outer)

    def lattice(self) -> tuple[Points, float]:
        """Points that each stand for an equal part of it, and its area."""
        shares = (np.arange(LATTICE) + 0.5) / LATTICE
        radii = np.sqrt(self.inner**2 + shares[2::4] * (self.outer**2 - self.inner**2))
        points = self.centre + radii[:, None] * np.exp(2j * np.pi * shares)
        return points, np.pi * (self.outer**2 - self.inner**2)


class Rectangle(NamedTuple):
    corner: complex
    along: complex
    across: complex

    def holds(self, points: Points) -> Flags:
        shares = np.array([((points - self.corner) / side).real for side in (self.along, self.across)])
        return np.asarray(((shares >= 0) & (shares <= 1)).all(axis=0))

    def lattice(self) -> tuple[Points, float]:
        shares = (np.arange(LATTICE // 2) + 0.5) / (LATTICE // 2)
        return self.corner + shares[:, None] * self.along + shares * self.across, abs(
            self.along * self.across
        )


def regions(disc: Circle | None, fovea: complex | None) -> dict[str, Ring | Rectangle]:
    """Those that the landmarks fix. Superior is towards the top of the photograph."""
    if disc is None:
        return {}
    found: dict[str, Ring | Rectangle] = {
        name: Ring(disc.centre, inner * disc.radius, outer * disc.radius)
        for name, (inner, outer) in ZONES.items()
    }
    if fovea is not None:
        axis = fovea - disc.centre
        found["macula"] = Ring(fovea, 0, MACULA * abs(axis))
        if abs(axis.real) > abs(axis.imag):  # Nothing says which way is up in a photograph on its side.
            up = TEMPORAL * axis * (-1j if axis.real > 0 else 1j)
            found["superior_temporal"] = Rectangle(disc.centre, axis, up)
            found["inferior_temporal"] = Rectangle(disc.centre, axis, -up)
    return found


def in_view(fov: Flags, points: Points) -> Flags:
    """For a 2-D array of points."""
    return np.asarray(sample(fov.view(np.uint8), points) > 0)


def arcade_angle(graph: Graph, calibres: Reals, disc: Circle, fovea: complex) -> float:
    """The degrees, seen from the disc, between the widest vessels on either side of the fovea.

    `calibres` is for each point, and 0 where a vessel does not count. Each side's angle is the median over
    circles around the disc.
    """
    places = (graph.curves.points - disc.centre) / (fovea - disc.centre)
    angles = np.angle(places, deg=True)
    on_circles = np.abs(np.abs(places) - ARCADE_CIRCLES[:, None]) <= ARCADE_BAND
    total = 0.0
    for side in (angles, -angles):
        widths = on_circles * (calibres * ((side >= ARCADE_SECTOR[0]) & (side <= ARCADE_SECTOR[1])))
        met = widths.any(axis=1)
        total += np.median(side[widths.argmax(axis=1)[met]]) if met.mean() > 0.5 else np.nan
    return float(total)
