"""Vessels of known shape, drawn from their distance to a centreline."""

import cv2
import numpy as np
from scipy.spatial import cKDTree


def line(length):
    return np.linspace(-length / 2, length / 2, 4 * length).astype(complex)


def arc(radius, turn):
    return radius * np.exp(1j * np.linspace(-turn / 2, turn / 2, 2000)) - radius / 2


def wave(length, amplitude, periods):
    t = np.linspace(-0.5, 0.5, 3000)
    return length * t + 1j * amplitude * np.sin(2 * np.pi * periods * t)


def arc_over_chord(curve):
    return np.abs(np.diff(curve)).sum() / abs(curve[-1] - curve[0])


def draw(curve, width, degrees=0, side=600, blur=0.6, noise=2, reflex=0):
    """Return a grey photograph and the mask of a vessel with round ends, off the pixel grid."""
    placed = curve * np.exp(1j * np.radians(degrees)) + side / 2 * (1 + 1j) + 0.3 + 0.17j
    near = np.zeros((side, side), np.uint8)
    near[placed.imag.astype(int), placed.real.astype(int)] = 1
    y, x = np.nonzero(cv2.dilate(near, np.ones((int(width) + 8,) * 2, np.uint8)))
    distance = np.full((side, side), np.inf)
    distance[y, x] = cKDTree(np.column_stack([placed.real, placed.imag])).query(np.column_stack([x, y]))[0]
    depth = np.clip(width / 2 - distance + 0.5, 0, 1) * (1 - reflex * (distance < width / 8))
    grey = (
        150
        - 60 * cv2.GaussianBlur(depth, (0, 0), blur)
        + np.random.default_rng(0).normal(0, noise, depth.shape)
    )
    return grey.round().astype(np.uint8), distance <= width / 2
