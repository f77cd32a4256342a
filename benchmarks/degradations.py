"""Ways to spoil a photograph, each in fixed steps of severity. Sizes are shares of the field of view."""

from collections.abc import Callable

import cv2
import numpy as np

Spoil = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def _span(fov: np.ndarray) -> int:
    return max(cv2.boundingRect(fov.view(np.uint8))[2:])


def _grain(fov: np.ndarray) -> np.ndarray:
    """Unit noise whose grains are as large in every photograph."""
    shape = [round(side * 540 / _span(fov)) for side in fov.shape]
    noise = np.random.default_rng(0).standard_normal((*shape, 3), np.float32)
    return cv2.resize(noise, fov.shape[::-1], interpolation=cv2.INTER_NEAREST)


def _curtain(fov: np.ndarray, share: float) -> np.ndarray:
    """From 1 over the top `share` of the field of view to 0 below it, as under an eyelid."""
    rows = np.cumsum(fov.sum(axis=1)) / fov.sum()
    return np.clip((share - rows) * 12 + 0.5, 0, 1).astype(np.float32)[:, None, None]


def _inside(spoilt: np.ndarray, photograph: np.ndarray, fov: np.ndarray) -> np.ndarray:
    """The camera's mask stays sharp and black."""
    return cv2.copyTo(cv2.convertScaleAbs(np.maximum(spoilt, 0)), fov.view(np.uint8), photograph.copy())


def blur(photograph: np.ndarray, fov: np.ndarray, sigma: float) -> np.ndarray:
    return _inside(cv2.GaussianBlur(photograph, (0, 0), sigma * _span(fov)), photograph, fov)


def shake(photograph: np.ndarray, fov: np.ndarray, length: float) -> np.ndarray:
    return _inside(cv2.blur(photograph, (round(length * _span(fov)) | 1, 1)), photograph, fov)


def darken(photograph: np.ndarray, fov: np.ndarray, gain: float) -> np.ndarray:
    return _inside(photograph * np.float32(gain) + _grain(fov), photograph, fov)


def brighten(photograph: np.ndarray, fov: np.ndarray, share: float) -> np.ndarray:
    """Until `share` of the green plane is clipped."""
    gain = 255 / max(np.quantile(photograph[::4, ::4, 1][fov[::4, ::4]], 1 - share), 1)
    return _inside(photograph * np.float32(gain), photograph, fov)


def haze(photograph: np.ndarray, fov: np.ndarray, left: float) -> np.ndarray:
    veil = np.array(cv2.mean(photograph, fov.view(np.uint8))[:3], np.float32) * 1.2 + 20
    return _inside(photograph * np.float32(left) + veil * (1 - left) + _grain(fov), photograph, fov)


def noise(photograph: np.ndarray, fov: np.ndarray, share: float) -> np.ndarray:
    spread = share * cv2.mean(photograph, fov.view(np.uint8))[1]
    return _inside(photograph + spread * _grain(fov), photograph, fov)


def shadow(photograph: np.ndarray, fov: np.ndarray, share: float) -> np.ndarray:
    return _inside(photograph * (1 - 0.98 * _curtain(fov, share)) + _grain(fov), photograph, fov)


def glare(photograph: np.ndarray, fov: np.ndarray, share: float) -> np.ndarray:
    return _inside(
        photograph + 0.98 * _curtain(fov, share) * (235.0 - photograph.astype(np.float32)) + _grain(fov),
        photograph,
        fov,
    )


STEPS: dict[Spoil, tuple[float, ...]] = {
    blur: (0.003, 0.0045, 0.006, 0.0075),
    shake: (0.012, 0.018, 0.024, 0.032),
    darken: (0.3, 0.2, 0.13, 0.08),
    brighten: (0.2, 0.35, 0.5, 0.65),
    haze: (0.3, 0.2, 0.13, 0.08),
    noise: (0.05, 0.075, 0.11, 0.16),
    shadow: (0.2, 0.3, 0.4, 0.5),
    glare: (0.2, 0.3, 0.4, 0.5),
}
