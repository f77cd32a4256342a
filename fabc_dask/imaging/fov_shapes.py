"""Fit the rim's ellipse and straight cuts to points of which many are wrong."""

from functools import cache
from typing import NamedTuple

import numpy as np

TRIALS = 64


class Ellipse(NamedTuple):
    """An upright ellipse: the camera's circle, perhaps stretched by a resize. Both fields are (x, y)."""

    centre: np.ndarray
    radii: np.ndarray

    @property
    def radius(self) -> float:
        """The radius of the circle of equal area."""
        return float(np.sqrt(self.radii.prod()))

    def outline(self, count: int) -> np.ndarray:
        """Return (count, 2) points around the ellipse."""
        angles = np.arange(count) * (2 * np.pi / count)
        return self.centre + self.radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Return about how far each of (..., 2) points lies outside; negative inside."""
        unit = (points - self.centre) / self.radii
        return (np.hypot(unit[..., 0], unit[..., 1]) - 1) * self.radius


def fit_ellipse(points: np.ndarray, tolerance: float) -> tuple[Ellipse, int] | None:
    """Return the ellipse that most of (N, 2) points lie on and their number, or None if there is none."""
    if len(points) < 8:
        return None
    origin = points.mean(axis=0)
    scale = max(float(np.hypot(*np.ptp(points, axis=0))) / 2, 1.0)
    x, y = ((points - origin) / scale).T
    # x² + y² = 2ax + 2by + c + s(x² - y²), and a circle has s = 0.
    terms = np.stack([2 * x, 2 * y, np.ones_like(x), x * x - y * y], axis=1)
    target = x * x + y * y
    best = None
    for count in (3, 4):
        weights, _ = _consensus(terms[:, :count], target, 2 * tolerance / scale)
        stretch = weights[3] if count == 4 else 0.0
        if abs(stretch) > 0.7:
            continue
        squares = np.array([1 - stretch, 1 + stretch])
        centre = weights[:2] / squares
        size = weights[2] + squares @ centre**2
        if not 0 < size < 9:  # a larger one is a straight line in disguise
            continue
        ellipse = Ellipse(origin + scale * centre, scale * np.sqrt(size / squares))
        support = int((np.abs(ellipse.distance(points)) < tolerance).sum())
        # Part of a circle fits many ellipses, so a stretch must earn its place.
        if best is None or support > 1.15 * best[1]:
            best = ellipse, support
        if support > 0.87 * len(points):
            break
    return best


def fit_line(x: np.ndarray, y: np.ndarray, tolerance: float) -> tuple[float, float, int]:
    """Return the slope and intercept of the line that most points lie on, and their number."""
    (slope, intercept), support = _consensus(np.stack([x, np.ones_like(x)], axis=1), y, tolerance)
    return slope, intercept, support


def _consensus(terms: np.ndarray, target: np.ndarray, tolerance: float) -> tuple[np.ndarray, int]:
    """Solve `terms @ weights = target` for the rows that agree (RANSAC, with fixed draws)."""
    rows, count = terms.shape
    drawn = (_draws(count) * rows).astype(int)
    trials = _least_squares(terms[drawn], target[drawn])
    weights = trials[np.minimum(np.abs(trials @ terms.T - target), tolerance).sum(axis=1).argmin()]
    for _ in range(2):
        agree = np.abs(terms @ weights - target) < tolerance
        weights = _least_squares(terms[agree], target[agree])
    return weights, int(agree.sum())


@cache
def _draws(count: int) -> np.ndarray:
    """Return (TRIALS, count) evenly scattered fractions, the same in every NumPy version."""
    return np.arange(1, TRIALS + 1)[:, None] * np.sqrt([2, 3, 5, 7][:count]) % 1


def _least_squares(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    # The ridge lets a degenerate draw lose the vote, where it would otherwise raise.
    normal = terms.mT @ terms + 1e-9 * np.eye(terms.shape[-1])
    return np.linalg.solve(normal, terms.mT @ target[..., None])[..., 0]
