"""Make a training photograph look as if another camera had taken it, or a sicker eye had sat for it."""

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

# What each does to the logarithms of red, green and blue, at full strength.
LESION_COLOURS = {
    "haemorrhage": (-0.35, -1.0, -0.6),
    "exudate": (0.3, 1.0, 0.6),
    "pigment": (-0.9, -1.0, -0.6),
}


def vary(
    photograph: NDArray[np.uint8], fov: Mask, vessels: Floats, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Other lesions, lighting, colour, sharpness, noise and compression. The vessels stay where they are."""
    light = np.log((photograph + np.float32(0.5)) / 256)
    if rng.random() < 0.5:
        for kind in rng.choice(list(LESION_COLOURS), 2, replace=False, p=(0.45, 0.4, 0.15)):
            light += _lesions(fov, vessels, rng)[..., None] * np.array(LESION_COLOURS[kind], np.float32)
    light += _smooth_noise(fov.shape, max(fov.shape) / 4, rng)[..., None] * np.float32(rng.uniform(0, 0.25))
    gamma = np.exp(rng.uniform(-0.4, 0.4) + rng.uniform(-0.15, 0.15, 3))
    picture = np.exp(light * gamma.astype(np.float32) + rng.uniform(-0.3, 0.2, 3).astype(np.float32))
    if rng.random() < 0.25:  # Haze, as from a cataract, takes the contrast from part of the picture.
        haze = (rng.uniform(0, 0.5) + 0.2 * _smooth_noise(fov.shape, max(fov.shape) / 3, rng)).clip(0, 0.8)
        picture += (haze * fov)[..., None] * (picture[fov][::50].mean(axis=0) * 1.2 - picture)
    if rng.random() < 0.35:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.3))
    if rng.random() < 0.5:
        grain = cv2.GaussianBlur(rng.standard_normal(picture.shape, np.float32), (0, 0), rng.uniform(0.3, 1))
        picture += grain * np.float32(rng.uniform(0, 3 / 255) / grain[::7].std())
    varied = np.rint(picture * 255).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.35:
        grey = varied[..., 1] if rng.random() < 0.3 else cv2.cvtColor(varied, cv2.COLOR_RGB2GRAY)
        varied = np.dstack([grey] * 3)
    if rng.random() < 0.45:
        _, jpeg = cv2.imencode(
            ".jpg", varied[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 90))]
        )
        varied = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)
    return varied


def _smooth_noise(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> Floats:
    """Noise of about unit spread, in patches about `size` pixels across."""
    coarse = rng.standard_normal([int(side / size) + 3 for side in shape], np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def _lesions(fov: Mask, vessels: Floats, rng: np.random.Generator) -> Floats:
    """The strength of ragged spots of one size, which come in clusters."""
    size = np.exp(rng.uniform(np.log(4), np.log(40)))
    field = _smooth_noise(fov.shape, size, rng) + 0.3 * _smooth_noise(fov.shape, max(2, size / 3), rng)
    field += 0.7 * _smooth_noise(fov.shape, max(fov.shape) / 5, rng)
    level = np.quantile(field[::4, ::4], 1 - rng.uniform(0.01, 0.07))
    spots = ((field - level) * rng.uniform(1, 5)).clip(0, 1) * (1 - 0.7 * vessels)
    return np.asarray(
        cv2.GaussianBlur(spots.astype(np.float32), (0, 0), 0.8) * rng.uniform(0.1, 0.45), np.float32
    )
