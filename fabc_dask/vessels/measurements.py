"""One photograph's vessel measurements, and those of its single segments."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.vessels.calibre import calibres
from fabc_dask.vessels.centrelines import Centrelines
from fabc_dask.vessels.skeleton import Bytes

# Shares of the diameter.
BOXES = (1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8)
SHORTEST_SHAPE = 1 / 25
# A segment that is this much longer than its chord is a loop.
LOOP = 10


def measure_lines(
    lines: Centrelines,
    plane: NDArray[np.uint8],
    mask: NDArray[np.bool_],
    fov: NDArray[np.bool_],
    diameter: float,
    pixel_size_um: float | None,
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Measure a mask's centrelines, whole and by segment. Calibre is read in `plane`, where they are dark."""
    if not len(lines.points):
        return {}, {}
    first, last = lines.points[lines.starts[:-1]], lines.points[lines.starts[1:] - 1]
    steps = np.abs(np.diff(lines.points, prepend=0))
    steps[lines.starts[:-1]] = 0
    arcs, chords = lines.sum_by_segment(steps), np.abs(last - first)
    shaped = (arcs >= SHORTEST_SHAPE * diameter) & (arcs < LOOP * chords)
    bending = lines.sum_by_segment(steps * lines.curvatures**2)
    widths = calibres(lines, plane, mask, fov)
    areas, measured = (lines.sum_by_segment(steps * part) for part in (np.nan_to_num(widths), widths > 0))
    microns = pixel_size_um or np.nan

    with np.errstate(invalid="ignore", divide="ignore"):
        shapes = np.where(shaped, [arcs / chords, bending / arcs], np.nan)
        segments = {
            "start_x": first.real,
            "start_y": first.imag,
            "end_x": last.real,
            "end_y": last.imag,
            "length_px": arcs,
            "tortuosity": shapes[0],
            "squared_curvature_px": shapes[1],
            "calibre_px": areas / measured,
            "calibre_um": areas / measured * microns,
        }
        calibre, shaped_length = areas.sum() / measured.sum(), arcs[shaped].sum()
        summary = {
            "vessel_density": np.count_nonzero(mask) / np.count_nonzero(fov),
            "fractal_dimension": fractal_dimension(lines.skeleton, diameter * lines.zoom),
            "calibre_px": calibre,
            "calibre_fov": calibre / diameter,
            "calibre_um": calibre * microns,
            "tortuosity": shaped_length / chords[shaped].sum(),
            "squared_curvature_px": bending[shaped].sum() / shaped_length,
            # The root is taken segment by segment, so that a few kinks do not decide it.
            "curvature_fov": np.sqrt(bending * arcs)[shaped].sum() / shaped_length * diameter,
            "vessel_length_px": arcs.sum(),
            "vessel_length_fov": arcs.sum() / diameter,
            "branch_points": lines.branch_points,
        }
    return summary, segments


def fractal_dimension(skeleton: Bytes, diameter: float) -> float:
    """The box-counting slope. Each count is the mean over all positions of the grid."""
    sides = [max(round(share * diameter), 2**step) for step, share in enumerate(BOXES)]
    # A box of side s meets the skeleton at as many positions as the skeleton, grown by s, has pixels.
    grown, counts = np.pad(skeleton, sides[-1]), []
    for side, growth in zip(sides, np.diff(sides, prepend=1), strict=True):
        cv2.dilate(grown, np.ones((growth + 1,) * 2, np.uint8), dst=grown)
        counts.append(cv2.countNonZero(grown) / side**2)
    return float(-np.polyfit(np.log(sides), np.log(counts), 1)[0])
