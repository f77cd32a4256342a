"""Many curves in one flat array, so that no step loops over them. A point is the complex number x + iy."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel
from fabc_dask.vessels.skeleton import Positions

Points = NDArray[np.complex128]
Reals = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Curves:
    """Curve i is `points[starts[i] : starts[i + 1]]`. None is empty."""

    points: Points
    starts: Positions

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def owners(self) -> Positions:
        """The curve of each point."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def ends(self) -> Positions:
        """(curve, 2): the index of its first point and of its last."""
        return np.column_stack([self.starts[:-1], self.starts[1:] - 1])

    @cached_property
    def steps(self) -> Reals:
        """How far each point is from the one before it on its curve."""
        steps = np.abs(np.diff(self.points, prepend=0))
        steps[self.starts[:-1]] = 0
        return steps

    @cached_property
    def lengths(self) -> Reals:
        return self.sums(self.steps)

    def sums(self, values: np.ndarray) -> Reals:
        return np.bincount(self.owners, values, len(self)).astype(float)

    def medians(self, values: Reals, fewest: int = 1) -> Reals:
        """Of each curve's values that are not NaN, if it has at least the `fewest`."""
        known = np.flatnonzero(~np.isnan(values))
        owners, values = self.owners[known], values[known]
        keys = owners + 0.5 * values / (1 + np.abs(values))  # One sort, by curve and then by value.
        ordered = np.append(values[np.argsort(keys)], np.nan)
        counts = np.bincount(owners, None, len(self))
        middles = offsets(counts)[:-1] + np.array([(counts - 1) // 2, counts // 2])
        return np.where(counts >= fewest, ordered[middles].mean(axis=0), np.nan)

    def extremes(self, values: Reals) -> tuple[Reals, Reals]:
        """Each curve's least value, and its greatest."""
        return np.minimum.reduceat(values, self.starts[:-1]), np.maximum.reduceat(values, self.starts[:-1])

    def shifted(self, by: int) -> Positions:
        """The index of the point `by` further along, or of the curve's end if that comes first."""
        return (np.arange(len(self.points)) + by).clip(*self.ends[self.owners].T)

    def running_sums(self, values: np.ndarray, reach: int) -> np.ndarray:
        """Over the points within `reach` points on the same curve, along the first axis."""
        totals = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values, axis=0, out=totals[1:])
        return np.asarray(totals[self.shifted(reach) + 1] - totals[self.shifted(-reach)])

    def resampled(self, step: float, values: np.ndarray) -> tuple["Curves", Reals]:
        """With three or more points a curve, evenly about `step` apart, and `values` at those."""
        if not len(self):
            return self, values.astype(float)
        counts = np.rint(self.lengths / step).astype(np.intp).clip(2) + 1
        starts, owners = offsets(counts), np.repeat(np.arange(len(self)), counts)
        along = np.cumsum(self.steps) + self.owners  # A gap keeps the curves apart.
        shares = (np.arange(starts[-1]) - starts[owners]) / (counts[owners] - 1)
        wanted = along[self.starts[owners]] + shares * self.lengths[owners]
        points = np.asarray(np.interp(wanted, along, self.points), complex)
        return Curves(points, starts), np.interp(wanted, along, values)

    def smoothed(self, sigmas: Reals) -> tuple[Points, Points, Reals]:
        """Position, unit tangent and signed curvature of a parabola fitted around each point.

        Unlike a moving average it neither cuts bends nor shortens ends.
        """
        moments, sums = np.zeros((len(self.points), 5)), np.zeros((len(self.points), 3), complex)
        _weighted_sums(self.points, np.cumsum(self.steps), self.starts, sigmas, moments, sums)
        # The small ridge makes a line of a curve that is too short for a parabola.
        m0, m1, m2, m3, m4 = (moments + np.array([0, 0, 1e-9, 0, 1e-6])).T
        rows = np.array([[m0, m1, m2], [m1, m2, m3], [m2, m3, m4]])
        inverse = np.cross(rows[[1, 2, 0]], rows[[2, 0, 1]], axis=1)
        offset, slope, bend = (inverse * sums.T).sum(axis=1) / (inverse[0] * rows[0]).sum(axis=0)
        velocities, accelerations = slope / sigmas, 2 * bend / sigmas**2
        curvatures = (velocities.conj() * accelerations).imag / np.maximum(np.abs(velocities), 0.5) ** 3
        return self.points + offset, np.sign(velocities), curvatures


def offsets(counts: np.ndarray) -> Positions:
    """Where each of runs of these lengths starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.intp)


def runs(first: Positions, last: Positions) -> tuple[Positions, Positions]:
    """The indices from each `first` up or down to its `last`, end to end, and the `offsets` of the runs."""
    counts = np.abs(last - first) + 1
    starts, owners = offsets(counts), np.repeat(np.arange(len(counts)), counts)
    steps = np.arange(starts[-1], dtype=np.intp) - starts[owners]
    return np.asarray(first[owners] + np.sign(last - first)[owners] * steps, np.intp), starts


def sample(plane: np.ndarray, points: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """A plane's values at a 2-D array of points. Beyond the frame they are 0."""
    pairs = points.astype(np.complex64, copy=False).view(np.float32).reshape(*points.shape, 2)
    rows = 2**14  # OpenCV takes no more than 32,767.
    parts = [cv2.remap(plane, pairs[i : i + rows], None, interpolation) for i in range(0, len(pairs), rows)]
    return np.concatenate(parts) if parts else np.zeros(points.shape, plane.dtype)


def nearest(plane: np.ndarray, points: Points) -> np.ndarray:
    """A plane's values at the pixels that are nearest to the points."""
    y, x = (np.rint(axis).astype(np.intp) for axis in (points.imag, points.real))
    return np.asarray(plane[y.clip(0, plane.shape[0] - 1), x.clip(0, plane.shape[1] - 1)])


@kernel
def _weighted_sums(
    points: Points, distance: Reals, starts: Positions, sigmas: Reals, moments: Reals, sums: Points
) -> None:
    for curve in range(len(starts) - 1):
        first = starts[curve]
        for i in range(starts[curve], starts[curve + 1]):
            while distance[i] - distance[first] > 3 * sigmas[i]:
                first += 1
            for j in range(first, starts[curve + 1]):
                t = (distance[j] - distance[i]) / sigmas[i]
                if t > 3:
                    break
                weight = max(1 - t * t / 9, 0) ** 3
                for power in range(5):
                    moments[i, power] += weight
                    if power < 3:
                        sums[i, power] += weight * (points[j] - points[i])
                    weight *= t
