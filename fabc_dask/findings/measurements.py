"""A survey of one photograph's vessels, under the names and in the units of the declared columns."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.findings.columns import DETAILS, MEASURED, NODE, SEGMENT, TEXT
from fabc_dask.findings.microns import checked_pixel_size, in_microns
from fabc_dask.vessels.curves import offsets
from fabc_dask.vessels.survey import ALL, FIELD, TYPES, Key, Survey

# The columns that are not a measure of all vessels in the field under its own name.
KEYS = {
    "vessel_density": Key("density"),
    **{f"vessel_length_{unit}": Key(f"length_{unit}") for unit in ("px", "fov")},
    **{
        f"{vessels}_{measure}": Key(measure, vessels)
        for vessels in TYPES
        for measure in ("density", "calibre_px", "fractal_dimension", "tortuosity")
    },
    **{
        f"{name}{suffix}_{unit}": Key(f"equivalent_{unit}", vessels, zone)
        for name, vessels in (("crae", "artery"), ("crve", "vein"))
        for suffix, zone in (("", "zone_b"), ("_c", "zone_c"))
        for unit in ("px", "df")
    },
    "avr": Key("avr", ALL, "zone_b"),
    "avr_c": Key("avr", ALL, "zone_c"),
    "zone_b_arteries": Key("trunks", "artery", "zone_b"),
    "zone_b_veins": Key("trunks", "vein", "zone_b"),
    **{f"{zone}_in_view": Key("in_view", ALL, zone) for zone in ("zone_b", "zone_c")},
}
# The power of length in the unit of each measure that has one.
POWERS = {
    "calibre": 1,
    "length": 1,
    "equivalent": 1,
    "disc_diameter": 1,
    "curvature": -1,
    "tortuosity_density": -1,
}
KEPT_POINTS = 2  # Every so many are enough to draw a centreline.


class Measurements(NamedTuple):
    """NaN, or empty text, is what cannot be measured. Positions are (x, y) in the photograph's pixels.

    `summary` has each of `MEASURED`, and `details` each of `DETAILS`. `segments` and `nodes` are records.
    Segment i has the points from `offsets[i]` to `offsets[i + 1]` of `centrelines`, which is (point, 2),
    and of `edges`, which is (point, side, 2).
    """

    summary: dict[str, Any]
    details: NDArray[np.float64]
    segments: np.ndarray
    centrelines: NDArray[np.float32]
    edges: NDArray[np.float32]
    offsets: NDArray[np.intp]
    nodes: np.ndarray


def not_measured(reason: str) -> Measurements:
    summary = {column.name: "" if column.dtype == TEXT else np.nan for column in MEASURED}
    return Measurements(
        summary | {"zone_b_reason": reason, "zone_c_reason": reason},
        np.full(len(DETAILS), np.nan),
        np.empty(0, SEGMENT),
        np.empty((0, 2), np.float32),
        np.empty((0, 2, 2), np.float32),
        np.zeros(1, np.intp),
        np.empty(0, NODE),
    )


def tabulate(survey: Survey, pixel_size_um: float | None, *, has_fov: bool = True) -> Measurements:
    """Without a true field of view, whatever is a share of one is NaN."""
    diameter = survey.diameter if has_fov else np.nan
    values = _in_all_units(survey.values(), diameter)
    summary: dict[str, Any] = {each.name: values[KEYS.get(each.name, Key(each.name))] for each in MEASURED}
    summary |= {f"{name}_reason": zone.reason for name, zone in survey.zones.items()}
    row = summary | {"fov_diameter": diameter}
    summary |= {name: value.item() for name, value in in_microns(row, pixel_size_um).items()}

    graph, curves = survey.graph, survey.graph.curves
    kept = (np.arange(len(curves.points)) - curves.starts[curves.owners]) % KEPT_POINTS == 0
    kept[curves.ends[:, 1]] = True
    edges = curves.points[kept, None] + 1j * graph.tangents[kept, None] * survey.edges[kept]
    return Measurements(
        summary,
        np.array([values[Key(*detail)] for detail in DETAILS]),
        _segments(survey, diameter, float(checked_pixel_size(row, pixel_size_um)[0])),
        _pairs(curves.points[kept]),
        _pairs(edges),
        offsets(curves.sums(kept)),
        np.asarray(np.rec.fromarrays([graph.places.real, graph.places.imag, graph.kinds], NODE)),
    )


def _in_all_units(in_pixels: dict[Key, float], diameter: float) -> dict[Key, float]:
    values = defaultdict(lambda: np.nan, {key: float(value) for key, value in in_pixels.items()})
    units = {"_fov": diameter, "_df": values[Key("disc_fovea_px")]}
    for (measure, vessels, region), value in list(values.items()):
        if power := POWERS.get(stem := measure.removesuffix("_px")):
            values |= {Key(stem + unit, vessels, region): value / size**power for unit, size in units.items()}
        if measure == "tortuosity_density_px":
            values[Key(stem, vessels, region)] = value * diameter
        if measure == "density" and region == FIELD and np.isnan(diameter):
            values[Key(measure, vessels, region)] = np.nan
    return values


def _segments(survey: Survey, diameter: float, pixel_size_um: float) -> np.ndarray:
    graph, curves = survey.graph, survey.graph.curves
    first, last = curves.points[curves.ends].T
    columns = {
        "start_x": first.real,
        "start_y": first.imag,
        "end_x": last.real,
        "end_y": last.imag,
        "length_px": curves.lengths,
        "tortuosity": curves.lengths / survey.shapes.chords,
        "squared_curvature_px": survey.shapes.squared_curvatures,
        "calibre_px": survey.calibres,
        "calibre_um": survey.calibres * pixel_size_um,
        "tortuosity_density": survey.shapes.tortuosity_densities * diameter,
        "type": np.select([graph.types == code for code in TYPES.values()], list(TYPES), ""),
        "parent": graph.parents,
        "start_node": graph.nodes[:, 0],
        "end_node": graph.nodes[:, 1],
        "branching_angle": survey.angles[graph.nodes[:, 1]],
        "disc_distance": survey.distances[curves.ends[:, 0]],
        **{name: ~np.isnan(zone.calibres) for name, zone in survey.zones.items()},
        "zone_b_calibre_px": survey.zones["zone_b"].calibres,
    }
    return np.asarray(np.rec.fromarrays([columns[name] for name in SEGMENT.names or ()], SEGMENT))


def _pairs(points: np.ndarray) -> NDArray[np.float32]:
    return points.astype(np.complex64).view(np.float32).reshape(*points.shape, 2)
