"""All that is said about one photograph's vessels."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy.quality import NOT_FUNDUS, UNGRADABLE, Quality, judge
from fabc_dask.anatomy.retina import Retina
from fabc_dask.findings.anatomy import Anatomy, read_anatomy
from fabc_dask.findings.measurements import Measurements, not_measured, tabulate
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.scale import Scaled
from fabc_dask.methods.model import Segmentation
from fabc_dask.vessels.graph import Circle, vessel_graph
from fabc_dask.vessels.survey import Survey

Mask = NDArray[np.bool_]


class Found(NamedTuple):
    """A segmentation without its scores."""

    mask: Mask
    fov: Mask
    fov_diameter: float
    scaled: Scaled | None = None


class Findings(NamedTuple):
    anatomy: Anatomy
    measurements: Measurements
    quality: Quality | None = None

    def columns(self) -> dict[str, Any]:
        """The values for a table's row, to six figures. What could not be measured is left out."""
        summary, known = self.measurements.summary, self.anatomy.columns()
        known |= {name: value for name, value in summary.items() if isinstance(value, str) and value}
        numbers = {name: value for name, value in summary.items() if not isinstance(value, str)}
        if self.quality:
            numbers["quality_score"] = self.quality.score
            known |= {"quality": self.quality.grade, "quality_reasons": "; ".join(self.quality.reasons)}
        return known | {name: float(f"{value:.6g}") for name, value in numbers.items() if np.isfinite(value)}


def examine(
    photograph: NDArray[np.uint8],
    found: Segmentation | Found,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> Findings:
    """Judge a photograph, find its anatomy around a mask, and measure that unless it is ungradable."""
    fov, diameter = found.fov, found.fov_diameter
    retina = Retina.of(photograph, fov, diameter, bright_vessels=bright_vessels, scaled=found.scaled)
    quality = judge(retina)
    anatomy = Anatomy(found.mask) if NOT_FUNDUS in quality.reasons else read_anatomy(retina, found.mask)
    if quality.grade == UNGRADABLE:
        return Findings(anatomy, not_measured(UNGRADABLE), quality)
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
    return tabulate(_survey(_dark_vessels(photograph, bright_vessels), fov, diameter, anatomy), pixel_size_um)


def measure_mask(
    given: Anatomy,
    photograph: NDArray[np.uint8] | None,
    fov: Mask | None,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> tuple[Findings, float | None]:
    """Measure someone's own vessels, and return the diameter of the field of view too.

    A photograph gives the calibre, and whatever else is not given: the field of view, the types, the disc
    and the fovea. Without a field of view, whatever is a share of one is NaN.
    """
    if fov is None and photograph is not None:
        fov = find_fov(photograph)
    diameter = None if fov is None else float(fov_diameter(fov))
    frame, span = np.ones_like(given.vessels) if fov is None else fov, diameter or max(given.vessels.shape)
    anatomy = given._replace(vessels=given.vessels & frame)
    if photograph is None:
        plane = ~anatomy.vessels * np.uint8(255)
    else:
        plane = _dark_vessels(photograph, bright_vessels)
        retina = Retina.of(photograph, frame, span, bright_vessels=bright_vessels)
        found = read_anatomy(retina, anatomy.vessels, given.types)
        anatomy = found._replace(disc=given.disc or found.disc, fovea=given.fovea or found.fovea)
    survey = _survey(plane, frame, span, anatomy)
    return Findings(anatomy, tabulate(survey, pixel_size_um, has_fov=fov is not None)), diameter


def _survey(plane: NDArray[np.uint8], fov: Mask, diameter: float, anatomy: Anatomy) -> Survey:
    disc = Circle(complex(*anatomy.disc.centre), anatomy.disc.diameter / 2) if anatomy.disc else None
    graph = vessel_graph(anatomy.vessels, anatomy.types, fov, diameter, disc)
    return Survey(graph, plane, fov, diameter, disc, complex(*anatomy.fovea) if anatomy.fovea else None)


def _dark_vessels(photograph: NDArray[np.uint8], bright_vessels: bool) -> NDArray[np.uint8]:
    green = np.asarray(cv2.extractChannel(photograph, 1), np.uint8)
    return ~green if bright_vessels else green
