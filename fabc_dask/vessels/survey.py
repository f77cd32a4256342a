"""Every measurement of one vessel graph: for arteries, veins and all vessels, in the field and in regions."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.vessel_types import ARTERY, VEIN
from fabc_dask.vessels import calibre
from fabc_dask.vessels.branching import branching_angles, branchings
from fabc_dask.vessels.curves import Flags, Reals
from fabc_dask.vessels.equivalents import (
    BRANCHING_COEFFICIENTS,
    FEWEST,
    ZONES,
    Trunks,
    knudtson,
)
from fabc_dask.vessels.graph import Circle, Graph
from fabc_dask.vessels.junctions import CROSSING
from fabc_dask.vessels.regions import arcade_angle, in_view, regions
from fabc_dask.vessels.shape import (
    GRID,
    arcs_over_chords,
    fractal_dimensions,
    shapes,
)

TYPES = {"artery": ARTERY, "vein": VEIN}
ALL, FIELD = "all", "field"
# The shares of a zone, for its equivalents, and of any region, for its other values, that must be in view.
ZONE_IN_VIEW, REGION_IN_VIEW = 0.65, 0.9
WINDING_REGION = "zone_c"  # The others hold too few whole segments for a tortuosity.
RIM = 1 / 60  # Of the diameter.
NO_DISC, NO_TYPES, OUT_OF_VIEW = "no disc", "arteries and veins are not told apart", "too little is in view"
TOO_FEW = {"artery": "too few arteries", "vein": "too few veins"}


class Key(NamedTuple):
    """What is measured, of which vessels, and where."""

    measure: str
    vessels: str = ALL
    region: str = FIELD


class Zone(NamedTuple):
    """A zone's values, why any are missing, and the calibre there of each segment that was chosen, or NaN."""

    values: dict[Key, float]
    reason: str
    calibres: Reals


class Survey:
    """A graph, measured in `plane`, in which vessels are dark. `fov` is `diameter` pixels across."""

    def __init__(
        self,
        graph: Graph,
        plane: NDArray[np.uint8],
        fov: Flags,
        diameter: float,
        disc: Circle | None,
        fovea: complex | None,
    ) -> None:
        self.graph, self.fov, self.diameter, self.disc = graph, fov, diameter, disc
        self.fovea = fovea if disc and fovea is not None and abs(fovea - disc.centre) > disc.radius else None
        self.edges = calibre.edges(graph, plane, diameter)
        self.measured = self.edges[:, 1] - self.edges[:, 0]
        self.widths = calibre.filled(graph, self.measured)
        self.presence = calibre.presence(graph, self.widths, diameter)
        self.calibres = graph.curves.medians(self.widths)
        self.shapes = shapes(graph.curves, graph.curvatures, diameter)
        self.stretches = arcs_over_chords(graph, diameter)
        self.angles = branching_angles(graph, diameter)
        self.regions = regions(disc, self.fovea)
        self.subsets = {ALL: np.ones(len(graph.curves), bool)}
        if graph.types.any():
            self.subsets |= {name: graph.types == code for name, code in TYPES.items()}
        self.zones = {name: self._zone(name) for name in ZONES}

    def values(self) -> dict[Key, float]:
        """What cannot be measured is missing, or NaN."""
        with np.errstate(invalid="ignore", divide="ignore"):
            values = {**dict(self._landmarks()), **dict(self._field()), **dict(self._regions())}
        for zone in self.zones.values():
            values |= zone.values
        return values

    @cached_property
    def distances(self) -> Reals:
        """Of each point from the disc's centre, in its radii."""
        points = self.graph.curves.points
        return self.disc.distances(points) if self.disc else np.full(len(points), np.nan)

    @cached_property
    def _views(self) -> dict[str, tuple[float, float]]:
        """Each region's share in view, and its area."""
        lattices = {name: region.lattice() for name, region in self.regions.items()}
        return {name: (in_view(self.fov, points).mean(), area) for name, (points, area) in lattices.items()}

    @cached_property
    def _trunks(self) -> Trunks:
        assert self.disc
        last = self.graph.curves.points[self.graph.curves.ends[:, 1]]
        ahead = last + np.sign(last - self.disc.centre) * RIM * self.diameter
        leaving = ~in_view(self.fov, ahead[:, None])[:, 0]
        return Trunks(self.graph, self.widths, ~np.isnan(self.measured), self.distances, leaving)

    def _landmarks(self) -> Iterator[tuple[Key, float]]:
        if self.disc:
            yield Key("disc_diameter_px"), 2 * self.disc.radius
            if self.fovea is not None:
                yield Key("disc_fovea_px"), abs(self.fovea - self.disc.centre)

    def _field(self) -> Iterator[tuple[Key, float]]:
        graph, curves = self.graph, self.graph.curves
        if not len(curves):
            return
        dense, along = curves.resampled(0.5 * self.diameter / GRID, np.arange(len(curves.points)))
        taken = np.rint(along).astype(int)
        weights = [(self.presence * chosen[curves.owners])[taken] for chosen in self.subsets.values()]
        dimensions = fractal_dimensions(dense.points, weights, self.diameter)
        branches = branchings(graph, self.diameter)
        area = int(np.count_nonzero(self.fov))
        yield Key("crossings"), float(np.sum(graph.kinds == CROSSING))
        for (vessels, chosen), dimension in zip(self.subsets.items(), dimensions, strict=True):
            nodes = np.unique(graph.nodes[chosen, 0])
            angles = self.angles[nodes][~np.isnan(self.angles[nodes])]
            values = self._amounts(chosen[curves.owners], area, self.presence) | self._winding(chosen)
            values["fractal_dimension"], values["branch_points"] = dimension, branches[chosen].sum().round()
            values["branching_angle"] = np.median(angles) if len(angles) else np.nan
            if self.disc and self.fovea is not None:
                calibres = np.nan_to_num(self.calibres * chosen)[curves.owners]
                values["arcade_angle"] = arcade_angle(graph, calibres, self.disc, self.fovea)
            yield from ((Key(measure, vessels), value) for measure, value in values.items())

    def _regions(self) -> Iterator[tuple[Key, float]]:
        curves = self.graph.curves
        for name, region in self.regions.items():
            share, area = self._views[name]
            yield Key("in_view", ALL, name), share
            if share >= REGION_IN_VIEW and len(curves):
                inside = region.holds(curves.points)
                mostly = curves.sums(curves.steps * inside) > curves.lengths / 2
                for vessels, chosen in self.subsets.items():
                    # No twig fades here, as the limit for that follows the field angle.
                    values = self._amounts(inside & chosen[curves.owners], share * area)
                    values |= self._winding(mostly & chosen) if name == WINDING_REGION else {}
                    yield from ((Key(measure, vessels, name), value) for measure, value in values.items())

    def _amounts(self, points: Flags, area: float, presence: Reals | float = 1) -> dict[str, Any]:
        steps, widths = self.graph.curves.steps[points], self.widths[points]
        length, covered = steps.sum(), steps @ (self.widths * presence)[points]
        return {"density": covered / area, "calibre_px": steps @ widths / length, "length_px": length}

    def _winding(self, segments: Flags) -> dict[str, Any]:
        chosen = segments & ~self.graph.in_disc & ~np.isnan(self.shapes.chords)
        if not chosen.any():
            return {}
        shares = self.graph.curves.lengths[chosen] / self.graph.curves.lengths[chosen].sum()
        squares = self.shapes.squared_curvatures[chosen]
        return {
            "tortuosity": np.median(self.stretches[chosen[self.graph.curves.owners]]),
            "squared_curvature_px": shares @ squares,
            # Roots are averaged, so that a few kinks do not decide it.
            "curvature_px": shares @ np.sqrt(squares),
            "tortuosity_density_px": (shares @ np.sqrt(self.shapes.tortuosity_densities[chosen])) ** 2,
        }

    def _zone(self, name: str) -> Zone:
        chosen = np.full(len(self.graph.curves), np.nan)
        if self.disc is None:
            return Zone({}, NO_DISC, chosen)
        if self._views["zone_b"][0] < ZONE_IN_VIEW:
            return Zone({}, OUT_OF_VIEW, chosen)
        if len(self.subsets) == 1:
            return Zone({}, NO_TYPES, chosen)
        calibres = self._trunks.calibres(name)
        values, reasons = {}, []
        for vessels, code in TYPES.items():
            used = self._trunks.widest(calibres, code)
            values[Key("trunks", vessels, name)] = float(len(used))
            if len(used) < FEWEST:
                reasons.append(TOO_FEW[vessels])
            else:
                chosen[used] = calibres[used]
                values[Key("equivalent_px", vessels, name)] = knudtson(
                    chosen[used], BRANCHING_COEFFICIENTS[code]
                )
        if not reasons:
            artery, vein = (values[Key("equivalent_px", vessels, name)] for vessels in TYPES)
            values[Key("avr", ALL, name)] = artery / vein
        return Zone(values, "; ".join(reasons), chosen)
