"""The 41 features, written plainly with SciPy in double precision."""

import numpy as np
from scipy import ndimage, signal

SCALES = (2**0.5, 2, 8**0.5, 4)
ORDERS = {"L": (0, 0), "Lx": (0, 1), "Ly": (1, 0), "Lxx": (0, 2), "Lxy": (1, 1), "Lyy": (2, 0)}


def convolve(plane, kernel):
    return signal.fftconvolve(np.pad(plane, len(kernel) // 2, mode="symmetric"), kernel, mode="valid")


def rotated_grid(angle, reach):
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def gabor(green, scales=SCALES):
    best = 0
    for a in scales:
        for angle in np.radians(range(0, 180, 10)):
            u, v = rotated_grid(angle, int(10 * a))
            wavelet = np.exp(3j * v / a - (u**2 / 4 + v**2) / (2 * a**2)) / a
            best = np.maximum(best, abs(convolve(1 - green, wavelet)))
    return best


def matched_filter(green):
    best = -np.inf
    for s in SCALES:
        for angle in np.radians(range(0, 180, 15)):
            u, v = rotated_grid(angle, 24)
            gaussian = np.exp(-(u**2) / 18 - v**2 / (2 * s**2)) / (2 * np.pi * 3 * s)
            best = np.maximum(best, s**1.5 * convolve(green, gaussian * (v**2 - s**2) / s**4))
    return best


def eigen(xx, xy, yy):
    """Eigenvalues in rising order, and eigenvectors (x, y) in the last axis but one."""
    return np.linalg.eigh(np.stack([xx, xy, xy, yy], axis=-1).reshape(*xx.shape, 2, 2))


def scale_space(green):
    features, small, large, staal = {}, [], [], []
    grid = np.mgrid[: green.shape[0], : green.shape[1]]
    for s in SCALES:
        jet = {name: ndimage.gaussian_filter(green, s, order, truncate=6) for name, order in ORDERS.items()}
        features |= {f"{name}_{s:.1f}": plane for name, plane in jet.items()}
        values, vectors = eigen(jet["Lxx"], jet["Lxy"], jet["Lyy"])
        by_size = np.take_along_axis(values, np.argsort(abs(values)), -1) * s**1.5
        small.append(by_size[..., 0])
        large.append(by_size[..., 1])
        vx, vy = vectors[..., 0, 1], vectors[..., 1, 1]
        signs = []
        for side in (1, -1):
            at = grid + side * np.stack([vy, vx])
            dx, dy = (
                ndimage.map_coordinates(jet[name], at, order=1, mode="nearest") for name in ("Lx", "Ly")
            )
            signs.append(np.sign(dx * vx + dy * vy))
        staal.append(abs(signs[0] - signs[1]) / 2 * (large[-1] > 0))
    small, large = np.array(small), np.array(large)
    norm = np.hypot(small, large)
    frangi = np.exp(-((small / large) ** 2) / (2 * 0.5**2)) * (
        1 - np.exp(-(norm**2) / (2 * (norm.max() / 2) ** 2))
    )
    return features | {
        "frangi_vesselness": np.where(large > 0, frangi, 0).max(0),
        "frangi_norm": norm.max(0),
        "lindeberg_m": abs(large).max(0),
        "lindeberg_n": ((large**2 - small**2) ** 2).max(0),
        "lindeberg_a": ((large - small) ** 2).max(0),
        "staal_ridge": np.mean(staal, 0),
    }


def surface(green):
    def difference(plane, taps, axis):
        return ndimage.correlate1d(plane, taps, axis)

    dx, dy = (difference(green, [-0.5, 0, 0.5], axis) for axis in (1, 0))
    xx, yy = (difference(green, [1, -2, 1], axis) for axis in (1, 0))
    values, vectors = eigen(xx, difference(dx, [-0.5, 0, 0.5], 0), yy)
    x, y = np.moveaxis(vectors[..., 1] * np.where(vectors[..., :1, 1] < 0, -1, 1), -1, 0)
    return {
        "curvature_max": values[..., 1],
        "curvature_min": values[..., 0],
        "curvature_mean": values.mean(-1),
        "direction_max_x": x,
        "direction_max_y": y,
        "direction_min_x": -y,
        "direction_min_y": x,
        "rms_gradient": np.hypot(dx, dy),
    }


def all_features(green):
    green = green.astype(float)
    oriented = {"matched_filter": matched_filter(green), "gabor": gabor(green)}
    return scale_space(green) | oriented | surface(green) | {"intensity": green}
