"""Smooth, ordered centrelines of a mask. A point is the complex number x + iy."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.scale import Window
from fabc_dask.jit import kernel
from fabc_dask.vessels.skeleton import Bytes, Paths, Positions, follow, thin

Points = NDArray[np.complex128]
Reals = NDArray[np.float64]

# Every mask is traced at this diameter, so that time and results depend little on its size.
TRACED_DIAMETER, LARGEST_ZOOM = 800, 2
# Below a half, so that a vessel thinner than a traced pixel stays in one piece.
COVERED = 0.3
# Shares of the diameter.
SPECK, PINHOLE, SPUR, JUNCTION, SMOOTHING = 1 / 50, 1 / 130, 1 / 100, 1 / 100, 1 / 110
# In the mask's own pixels, whose steps must not show as bends.
LEAST_SMOOTHING = 4


@dataclass(frozen=True)
class Centrelines:
    """Segment i, between junctions or ends, has the points from `starts[i]` to `starts[i + 1]`.

    Points and lengths are in the mask's own pixels. `skeleton` and `zoom` belong to the traced scale.
    """

    points: Points
    tangents: Points
    curvatures: Reals
    radii: Reals  # Rough: to within a traced pixel.
    starts: Positions
    branch_points: int
    skeleton: Bytes
    zoom: float

    def sum_by_segment(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1])


def trace(mask: NDArray[np.bool_], fov: NDArray[np.bool_], diameter: float) -> Centrelines:
    """The centrelines of the vessels in a field of view of `diameter` pixels."""
    traced = min(TRACED_DIAMETER, LARGEST_ZOOM * diameter)
    window = Window.around(fov, diameter, traced)
    zoom_y, zoom_x = window.shape[0] / window.height, window.shape[1] / window.width
    coverage = np.pad(window.coverage(mask), 1)
    skeleton = _tidy(coverage > COVERED, traced)
    radii = cv2.distanceTransform(skeleton, cv2.DIST_L2, 5).ravel()
    thin(skeleton)
    for spur in (SPUR * traced, 0):  # The first pass can leave a nub.
        _prune(skeleton, radii, spur)
        thin(skeleton)
    pixels, starts, junctions = _without_tails(follow(skeleton), radii)

    y, x = np.divmod(pixels, skeleton.shape[1])
    sigmas = np.maximum(0.6 * radii[pixels], max(SMOOTHING * traced, LEAST_SMOOTHING * zoom_x)).astype(float)
    points, velocities, _ = _smooth(x + 1j * y, starts, sigmas)
    tangents = np.sign(velocities)
    points, widths = _centre(points, 1j * tangents, radii[pixels], coverage)
    for ends, outwards in ((starts[:-1], -1), (starts[1:] - 1, 1)):
        free = ends[~junctions.take(pixels[ends])]
        points[free] = _ends(points[free], outwards * tangents[free], widths[free], coverage)
    # Past the border of one pixel, and from the traced pixels' centres to the mask's.
    points.real = (points.real - 0.5) / zoom_x + window.left - 0.5
    points.imag = (points.imag - 0.5) / zoom_y + window.top - 0.5
    points, velocities, accelerations = _smooth(points, starts, sigmas / zoom_x)
    return Centrelines(
        points,
        np.sign(velocities),
        (velocities.conj() * accelerations).imag / np.maximum(np.abs(velocities), 0.5) ** 3,
        radii[pixels].astype(float) / zoom_x,
        starts,
        _count_clusters(junctions, JUNCTION * traced),
        skeleton,
        zoom_x,
    )


def sample(plane: np.ndarray, points: Points, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """A plane's values at a 2-D array of points. Beyond the frame they are 0."""
    pairs = points.astype(np.complex64).view(np.float32).reshape(*points.shape, 2)
    rows = 2**14  # OpenCV takes no more than 32,767.
    parts = [cv2.remap(plane, pairs[i : i + rows], None, interpolation) for i in range(0, len(pairs), rows)]
    return np.concatenate(parts) if parts else np.zeros(points.shape, plane.dtype)


def _tidy(mask: NDArray[np.bool_], diameter: float) -> Bytes:
    """Without specks, and without the pinholes that would each become a loop."""
    pieces, areas, _ = _pieces(~mask, 4)
    pieces, _, extents = _pieces(mask | (areas < (PINHOLE * diameter) ** 2).take(pieces), 8)
    extents[0] = 0  # The background.
    return (extents >= SPECK * diameter).take(pieces).view(np.uint8)


def _pieces(mask: NDArray[np.bool_], connectivity: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The plane of the pieces' numbers, and each one's area and the diagonal of its box."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=connectivity)
    extents = np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    return pieces, stats[:, cv2.CC_STAT_AREA], extents


def _prune(skeleton: Bytes, radii: np.ndarray, spur: float) -> None:
    """Remove the branches that end less than `spur` beyond the wall of their vessel."""
    pixels, starts, junctions = follow(skeleton)
    ends = pixels[np.stack([starts[:-1], starts[1:] - 1])]
    length = np.hypot(*(np.diff(axis, axis=0)[0] for axis in np.divmod(ends, skeleton.shape[1])))
    joined = junctions.take(ends).sum(axis=0)
    spurs = (joined == 1) & (length < spur + radii[ends].max(axis=0))
    spurs |= (
        (joined == 2) & (length < 2) & (np.diff(starts) == 3)
    )  # A nub touches two junctions, side by side.
    skeleton.flat[pixels[np.repeat(spurs, np.diff(starts)) & ~junctions.take(pixels)]] = 0


def _without_tails(paths: Paths, radii: np.ndarray) -> Paths:
    """Thinning leaves a crooked tail in a wide vessel's end. Cut back to past where the width is full."""
    pixels, starts, junctions = paths
    kept = np.ones(len(pixels), bool)
    for first, last in zip(starts[:-1], starts[1:] - 1, strict=True):
        for end, inwards in ((first, 1), (last, -1)):
            if not junctions.flat[pixels[end]] and last - first > 8:
                along = radii[pixels[end::inwards][: min((last - first) // 3, 60)]]
                full = along[: 2 * int(along.max())].max()
                kept[end::inwards][: np.argmax(along >= full - 1) + 2] = False
    return Paths(pixels[kept], np.concatenate([[0], np.cumsum(kept)])[starts], junctions)


def _centre(points: Points, normals: Points, radii: np.ndarray, coverage: np.ndarray) -> tuple[Points, Reals]:
    """The middle of the vessel, no further off than the skeleton can be, and the mask's width there."""
    across = (radii[:, None] + 1.5) * np.linspace(-1, 1, 15)
    weights = sample(coverage, points[:, None] + normals[:, None] * across) + 1e-6
    shifts = np.average(across, axis=1, weights=weights).clip(-1, 1)
    return points + normals * shifts, np.trapezoid(weights, across)


def _ends(points: Points, outwards: Points, widths: Reals, coverage: np.ndarray) -> Points:
    """A vessel ends at the centre of the last disc that fits in it: half its width before its tip."""
    ahead = (widths[:, None] + 6) * np.linspace(0, 1, 40)
    covered = np.minimum.accumulate(sample(coverage, points[:, None] + outwards[:, None] * ahead), axis=1)
    tips = np.trapezoid(covered, ahead) / np.maximum(covered[:, 0], COVERED)
    return points + outwards * np.maximum(tips - widths / 2, 0)


def _count_clusters(junctions: NDArray[np.bool_], reach: float) -> int:
    """Junctions within `reach` of each other, as the two halves of a crossing are, count once."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(reach) | 1,) * 2)
    return cv2.connectedComponents(cv2.dilate(junctions.view(np.uint8), disc))[0] - 1


def _smooth(points: Points, starts: Positions, sigmas: Reals) -> tuple[Points, Points, Points]:
    """Position, velocity and acceleration of a parabola fitted around each point.

    Unlike a moving average it neither cuts bends nor shortens ends.
    """
    distance = np.cumsum(np.abs(np.diff(points, prepend=points[:1])))
    moments, sums = np.zeros((len(points), 5)), np.zeros((len(points), 3), complex)
    _weighted_sums(points, distance, starts, sigmas, moments, sums)
    # The small ridge makes a line of a segment that is too short for a parabola.
    m0, m1, m2, m3, m4 = (moments + np.array([0, 0, 1e-9, 0, 1e-6])).T
    rows = np.array([[m0, m1, m2], [m1, m2, m3], [m2, m3, m4]])
    inverse = np.cross(rows[[1, 2, 0]], rows[[2, 0, 1]], axis=1)
    offset, slope, bend = (inverse * sums.T).sum(axis=1) / (inverse[0] * rows[0]).sum(axis=0)
    return points + offset, slope / sigmas, 2 * bend / sigmas**2


@kernel
def _weighted_sums(
    points: Points, distance: Reals, starts: Positions, sigmas: Reals, moments: Reals, sums: Points
) -> None:
    for segment in range(len(starts) - 1):
        first = starts[segment]
        for i in range(starts[segment], starts[segment + 1]):
            while distance[i] - distance[first] > 3 * sigmas[i]:
                first += 1
            for j in range(first, starts[segment + 1]):
                t = (distance[j] - distance[i]) / sigmas[i]
                if t > 3:
                    break
                weight = max(1 - t * t / 9, 0) ** 3
                for power in range(5):
                    moments[i, power] += weight
                    if power < 3:
                        sums[i, power] += weight * (points[j] - points[i])
                    weight *= t
