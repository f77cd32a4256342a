"""Drawn fundus photographs with known vessels, for tests that need no real data."""

import cv2
import numpy as np


def draw_eye(seed=0, shape=(120, 128)):
    """Return (photograph, vessels, fov): uint8 RGB, and two boolean planes."""
    rng = np.random.default_rng(seed)
    height, width = shape
    y, x = np.mgrid[:height, :width]
    radius = np.hypot(y - height / 2, x - width / 2) / (0.47 * min(shape))
    fov = radius < 1
    drawn = np.zeros(shape, np.uint8)
    for _ in range(7):
        along = np.linspace(-0.7, 0.7, 60) * max(shape)
        across = (rng.uniform(-0.3, 0.3) + 0.05 * np.sin(np.linspace(0, rng.uniform(3, 9), 60))) * min(shape)
        points = (along + 1j * across) * np.exp(1j * rng.uniform(0, np.pi)) + (width + 1j * height) / 2
        line = np.stack([points.real, points.imag], axis=1).round().astype(np.int32)
        cv2.polylines(drawn, [line], False, 1, max(1, round(rng.uniform(1, 2.4) * min(shape) / 160)))
    shade = (1 - 0.25 * radius**2) * (1 - 0.35 * cv2.GaussianBlur(drawn.astype(np.float32), (0, 0), 0.8))
    colour = shade[..., None] * [200, 110, 45] * fov[..., None] + rng.normal(3, 2, (*shape, 3))
    return colour.clip(0, 255).astype(np.uint8), (drawn > 0) & fov, fov


# FABC's parameters for these small pictures.
SMALL = {"fov_diameter": 112, "rounds": 12, "samples": 12_000}


def write_eyes(folder):
    """Write eight labelled eyes, and return the path of their manifest."""
    rows = ["image,label,label2,subject,split"]
    for i in range(8):
        photograph, vessels, _ = draw_eye(i, (150, 170) if i == 7 else (120, 128))
        cv2.imwrite(str(folder / f"eye{i}.png"), photograph[..., ::-1])
        cv2.imwrite(str(folder / f"first{i}.png"), vessels * np.uint8(255))
        cv2.imwrite(str(folder / f"second{i}.png"), np.roll(vessels, 1, axis=0) * np.uint8(255))
        second, split = (f"second{i}.png", "test") if i >= 6 else ("", "training")
        rows.append(f"eye{i}.png,first{i}.png,{second},person{i // 2},{split}")
    (folder / "eyes.csv").write_text("\n".join(rows))
    return folder / "eyes.csv"


def draw_types(vessels):
    """RGB labels of a drawn eye: arteries on the left, and veins on the right."""
    left = np.arange(vessels.shape[1]) < vessels.shape[1] // 2
    return np.dstack([vessels & left, 0 * vessels, vessels & ~left]).astype(np.uint8) * np.uint8(255)
