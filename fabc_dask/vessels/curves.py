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
        limit, ends = (np.minimum, self.starts[1:] - 1) if by > 0 else (np.maximum, self.starts)
        return limit(np.arange(by, by + len(self.points)), ends[self.owners])

    def running_sums(self, values: np.ndarray, reach: int) -> np.ndarray:
        """Over the points within `reach` points on the same curve, along the first axis."""
        totals = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values, axis=0, out=totals[1:])
        return np.asarray(totals[self.shifted(reach) + 1] - totals[self.shifted(-reach)])

    def resampled(self, step: float, values: np.ndarray) -> tuple[Curves, Reals]:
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
        shifts, slopes, bends = fits = np.empty((3, len(self.points)), complex)
        _fit_parabolas(self.points.view(float), np.cumsum(self.steps), self.starts, sigmas, fits.view(float))
        velocities, accelerations = slopes / sigmas, 2 * bends / sigmas**2
        curvatures = (velocities.conj() * accelerations).imag / np.maximum(np.abs(velocities), 0.5) ** 3
        return self.points + shifts, np.sign(velocities), curvatures


def offsets(counts: np.ndarray) -> Positions:
    """Where each of runs of these lengths starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.intp)


def runs(first: Positions, last: Positions) -> tuple[Positions, Positions]:
    """The indices from each `first` up or down to its `last`, end to end, and the `offsets` of the runs."""
    counts = np.abs(last - first) + 1
    starts, owners = offsets(counts), np.repeat(np.arange(len(counts)), counts)
    steps = np.arange(starts[-1], dtype=np.intp) - starts[owners]
    return np.asarray(first[owners] + np.sign(last - first)[owners] * steps, np.intp), starts


def neighbours(some: Points, others: Points, reach: float) -> tuple[Positions, Positions]:
    """The indices of each pair of one of `some` and one of `others` that are less than `reach` apart."""
    order = np.argsort(others.real)
    first, stop = (np.searchsorted(others.real[order], some.real + way * reach) for way in (-1, 1))
    one = np.repeat(np.arange(len(some)), stop - first)
    other = order[np.arange(len(one)) + (first - offsets(stop - first)[:-1])[one]]
    near = np.abs(some[one] - others[other]) < reach
    return one[near], other[near]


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
def _fit_parabolas(xy: Reals, along: Reals, starts: Positions, sigmas: Reals, fits: Reals) -> None:
    """Weighted least squares in t, the distance from each point in sigmas. Arrays alternate x and y."""
    for curve in range(len(starts) - 1):
        first = starts[curve]
        for i in range(starts[curve], starts[curve + 1]):
            while along[i] - along[first] > 3 * sigmas[i]:
                first += 1
            m0 = m1 = m3 = x0 = x1 = x2 = y0 = y1 = y2 = 0.0
            m2, m4, scale = 1e-9, 1e-6, 1 / sigmas[i]  # This ridge makes a line of a very short curve.
            for j in range(first, starts[curve + 1]):
                t, x, y = (along[j] - along[i]) * scale, xy[2 * j] - xy[2 * i], xy[2 * j + 1] - xy[2 * i + 1]
                if t > 3:
                    break
                bell = max(1 - t * t * (1 / 9), 0.0)
                w0 = bell * bell * bell
                w1, w2 = w0 * t, w0 * t * t
                m0, m1, m2, m3, m4 = m0 + w0, m1 + w1, m2 + w2, m3 + w2 * t, m4 + w2 * t * t
                x0, x1, x2 = x0 + w0 * x, x1 + w1 * x, x2 + w2 * x
                y0, y1, y2 = y0 + w0 * y, y1 + w1 * y, y2 + w2 * y
            # The cofactors of the symmetric normal equations.
            a, b, c = m2 * m4 - m3 * m3, m2 * m3 - m1 * m4, m1 * m3 - m2 * m2
            d, e, f = m0 * m4 - m2 * m2, m1 * m2 - m0 * m3, m0 * m2 - m1 * m1
            determinant = m0 * a + m1 * b + m2 * c
            for power, (p, q, r) in enumerate(((a, b, c), (b, d, e), (c, e, f))):
                fits[power, 2 * i] = (p * x0 + q * x1 + r * x2) / determinant
                fits[power, 2 * i + 1] = (p * y0 + q * y1 + r * y2) / determinant
