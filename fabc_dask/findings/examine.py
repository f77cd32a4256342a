"""All that is said about one photograph's vessels."""

from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy.quality import NOT_FUNDUS, UNGRADABLE, Quality, judge
from fabc_dask.anatomy.retina import Retina
from fabc_dask.findings.anatomy import Anatomy, read_anatomy
from fabc_dask.findings.columns import MEASURED, SEGMENT, dtypes
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.vessels.centrelines import trace
from fabc_dask.vessels.measurements import measure_lines

Mask = NDArray[np.bool_]


class Found(Protocol):
    mask: Mask
    fov: Mask
    fov_diameter: float


class Measurements(NamedTuple):
    """`summary` has each of `MEASURED`, and `segments` a record for each segment. NaN is unmeasurable."""

    summary: dict[str, float]
    segments: np.ndarray


def _as_declared(summary: dict[str, float], segments: dict[str, np.ndarray]) -> Measurements:
    records = np.rec.fromarrays([segments.get(name, []) for name in SEGMENT.names or ()], SEGMENT)
    whole = {name: float(summary.get(name, np.nan)) for name in dtypes(MEASURED)}
    return Measurements(whole, np.asarray(records))


class Findings(NamedTuple):
    anatomy: Anatomy
    measurements: Measurements
    quality: Quality | None = None

    def columns(self) -> dict[str, Any]:
        """The values for a table's row, to six figures. What could not be measured is left out."""
        numbers, words = dict(self.measurements.summary), self.anatomy.columns()
        if self.quality:
            numbers["quality_score"] = self.quality.score
            words |= {"quality": self.quality.grade, "quality_reasons": "; ".join(self.quality.reasons)}
        return words | {name: float(f"{value:.6g}") for name, value in numbers.items() if np.isfinite(value)}


def examine(
    photograph: NDArray[np.uint8],
    found: Found,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> Findings:
    """Judge a photograph, find its anatomy around a mask, and measure that unless it is ungradable."""
    fov, diameter = found.fov, found.fov_diameter
    retina = Retina.of(photograph, fov, diameter, bright_vessels=bright_vessels)
    quality = judge(retina)
    anatomy = Anatomy(found.mask) if NOT_FUNDUS in quality.reasons else read_anatomy(retina, found.mask)
    if quality.grade == UNGRADABLE:
        return Findings(anatomy, _as_declared({}, {}), quality)
    return Findings(
        anatomy, measure(photograph, fov, diameter, anatomy, pixel_size_um, bright_vessels), quality
    )


def measure(
    photograph: NDArray[np.uint8],
    fov: Mask,
    diameter: float,
    anatomy: Anatomy,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> Measurements:
    """Measure an anatomy as it is given, in a field of view of this `diameter`."""
    mask, plane = anatomy.vessels, _dark_vessels(photograph, bright_vessels)
    return _as_declared(*measure_lines(trace(mask, fov, diameter), plane, mask, fov, diameter, pixel_size_um))


def measure_mask(
    mask: Mask,
    photograph: NDArray[np.uint8] | None,
    fov: Mask | None,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> tuple[Findings, float | None]:
    """Measure a given mask, and return the diameter of its field of view too.

    A photograph gives the calibre, and the field of view if there is no other. Without a field of view,
    whatever is a share of one is NaN.
    """
    if fov is None and photograph is not None:
        fov = find_fov(photograph)
    diameter = None if fov is None else float(fov_diameter(fov))
    frame = np.ones_like(mask) if fov is None else fov
    mask, span = mask & frame, diameter or max(mask.shape)
    plane = ~mask * np.uint8(255) if photograph is None else _dark_vessels(photograph, bright_vessels)
    summary, segments = measure_lines(trace(mask, frame, span), plane, mask, frame, span, pixel_size_um)
    shares = [name for name in summary if name == "vessel_density" or name.endswith("_fov")]
    unknown = dict.fromkeys(shares if fov is None else (), np.nan)
    return Findings(Anatomy(mask), _as_declared(summary | unknown, segments)), diameter


def _dark_vessels(photograph: NDArray[np.uint8], bright_vessels: bool) -> NDArray[np.uint8]:
    green = np.asarray(cv2.extractChannel(photograph, 1), np.uint8)
    return ~green if bright_vessels else green
