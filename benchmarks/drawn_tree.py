"""A drawn eye whose widths, angles and crossings are known. A point is the complex number x + iy."""

from typing import NamedTuple

import cv2
import numpy as np

from fabc_dask.imaging.vessel_types import ARTERY, CROSSING, VEIN

SIDE, RADIUS = 1200, 60  # Of the picture and of the disc.
CENTRE = (SIDE / 2 + 0.3) * (1 + 1j)
WIDTHS = {ARTERY: (7, 12), VEIN: (9, 16)}
DEPTHS = {ARTERY: 35, VEIN: 55}  # Grey levels.
REFLEX = 0.55  # Of the depth.
CLEAR, SHALLOWEST = 28, np.radians(25)


class Line(NamedTuple):
    start: complex
    end: complex
    width: float
    type: int

    def distances(self, points: np.ndarray) -> np.ndarray:
        along = ((points - self.start) / (self.end - self.start)).real.clip(0, 1)
        return np.abs(points - self.start - along * (self.end - self.start))


class Tree(NamedTuple):
    """`trunks` leave the disc and fork at their ends, by `angles` in degrees."""

    photograph: np.ndarray
    types: np.ndarray
    fov: np.ndarray
    trunks: list[Line]
    angles: list[float]
    crossings: list[complex]

    @property
    def disc(self) -> tuple[float, float, float]:
        return CENTRE.real, CENTRE.imag, 2 * RADIUS

    def widths(self, kind: int) -> list[float]:
        return [trunk.width for trunk in self.trunks if trunk.type == kind]


def draw_tree(seed: int, *, drawn_width: float = 1) -> Tree:
    """Six arteries and six veins by turns. Their masks are `drawn_width` times as wide as they are."""
    rng = np.random.default_rng(seed)
    lines: list[Line] = []
    angles, crossings, turn = [], [], rng.uniform(0, 2 * np.pi)
    while len(angles) < 12:
        kind, out = (ARTERY, VEIN)[len(angles) % 2], np.exp(1j * (turn + len(angles) * np.pi / 6))
        width, angle, lean = rng.uniform(*WIDTHS[kind]), rng.uniform(40, 95), rng.uniform(0.3, 0.7)
        fork = CENTRE + out * RADIUS * rng.uniform(2.1, 4.8)
        new = [Line(CENTRE + 0.8 * RADIUS * out, fork, width, kind)]
        for share in lean, lean - 1:
            end = fork + out * np.exp(1j * np.radians(share * angle)) * rng.uniform(90, 260)
            new.append(Line(fork, end, width * rng.uniform(0.6, 0.85), kind))
        met = [
            _meeting(one, other)
            for one in new
            for other in lines
            if one is not new[0] or other not in lines[::3]
        ]
        found = crossings + [place for place in met if isinstance(place, complex)]
        gaps = np.abs(np.subtract.outer(found, found))[np.triu_indices(len(found), 1)]
        if None not in met and (gaps > CLEAR).all():
            lines, angles, crossings = lines + new, [*angles, angle], found
        elif rng.random() < 0.003:  # There may be no room left.
            lines, angles, crossings = [], [], []
    return Tree(*_paint(lines, drawn_width, rng), lines[::3], angles, crossings)


def _meeting(one: Line, other: Line) -> complex | bool | None:
    """Where they plainly cross, False if they are plainly apart, and else None."""
    ends = [a.distances(np.array(b[:2])) for a, b in ((one, other), (other, one))]
    if np.min(ends) < CLEAR:
        return None
    start, end = ((point - one.start) / (one.end - one.start) for point in other[:2])
    at = (start + (end - start) * start.imag / (start.imag - end.imag)).real
    if start.imag * end.imag > 0 or not 0 < at < 1:
        return False
    is_plain = one.type != other.type and abs(np.sin(np.angle(end - start))) > np.sin(SHALLOWEST)
    return complex(one.start + at * (one.end - one.start)) if is_plain else None


def _paint(lines: list[Line], drawn_width: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    depths, types = np.zeros((SIDE, SIDE), np.float32), np.zeros((SIDE, SIDE), np.uint8)
    for line in lines:
        near = np.zeros_like(types)
        cv2.line(near, *((round(end.real), round(end.imag)) for end in line[:2]), [1], 40)
        y, x = np.nonzero(near)
        distances = line.distances(x + 1j * y)
        reflex = 1 - REFLEX * np.exp(-((distances / (0.15 * line.width)) ** 2))
        depth = DEPTHS[line.type] * np.clip(line.width / 2 - distances + 0.5, 0, 1) * reflex
        depths[y, x] = np.maximum(depths[y, x], depth)
        types[y, x] |= np.uint8(line.type) * (distances <= drawn_width * line.width / 2)
    assert ARTERY | VEIN == CROSSING
    radii = np.hypot(*np.ogrid[-SIDE // 2 : SIDE // 2, -SIDE // 2 : SIDE // 2]) / (0.49 * SIDE)
    grey = 150 - 30 * radii**2 - cv2.GaussianBlur(depths, (0, 0), 0.8) + rng.normal(0, 2, depths.shape)
    return (grey * (radii < 1)).round().astype(np.uint8), types, radii < 1
