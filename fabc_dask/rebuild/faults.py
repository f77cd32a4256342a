"""What the quality model learns from besides graders: photographs spoilt on purpose, and drawn pictures."""

import math

import cv2
import numpy as np

from fabc_dask.anatomy.quality import ARTEFACT, BLUR, CONTRAST, EXPOSURE, LITTLE_RETINA
from fabc_dask.anatomy.retina import DIAMETER
from fabc_dask.rebuild.cameras import Cameras, smooth_noise
from fabc_dask.rebuild.data import Bytes, Mask


def spoilt(picture: Bytes, fov: Mask, cameras: Cameras) -> tuple[Bytes, str]:
    """The photograph of a `Retina` with one fault of random strength, and its name."""
    rng = cameras.rng
    strength = rng.random() ** 1.4  # Mostly mild, which is where the limit lies.
    mean = np.array(cv2.mean(picture, fov.view(np.uint8))[:3], np.float32)
    match rng.integers(10):
        case 0:
            result, fault = cv2.GaussianBlur(picture, (0, 0), 0.8 + 7 * strength), BLUR
        case 1:
            streak = np.zeros((33, 33), np.float32)
            end = (2 + 14 * strength) * np.exp(1j * rng.uniform(0, np.pi))
            first, last = ((round(16 + z.real), round(16 + z.imag)) for z in (end, -end))
            cv2.line(streak, first, last, [1])
            result, fault = cv2.filter2D(picture, -1, streak / streak.sum()), BLUR
        case 2:
            result, fault = picture * np.float32(0.5 * 0.05**strength), EXPOSURE
        case 3:
            result, fault = picture * np.float32((170 + 260 * strength) / (mean[1] + 1)), EXPOSURE
        case 4:
            left = 0.6 * 0.05**strength
            veil = mean * rng.uniform(0.8, 1.3) + rng.uniform(0, 60)
            result, fault = picture * np.float32(left) + veil * (1 - left), CONTRAST
        case 5:
            result, fault = cameras.noise(picture, mean[1] * (0.03 + 0.3 * strength)), CONTRAST
        case 6:
            result, fault = cameras.compress(picture, int(30 * 0.1**strength)), ARTEFACT
        case 7:
            result, fault = (
                _papered(picture, _depth(fov, 0.03 + 0.3 * strength, 0, rng) > 0, rng),
                LITTLE_RETINA,
            )
        case _:  # An eyelid, a shadow or glare hides part of the field.
            depth = _depth(fov, 0.03 + 0.65 * strength, rng.uniform(0, 0.2), rng)
            cover = (depth * rng.uniform(4, 20) + 0.5).clip(0, rng.uniform(0.95, 1))[..., None]
            colour = rng.uniform(190, 255, 3).astype(np.float32) * (rng.random() < 0.5)
            result, fault = picture + cover * (colour - picture), LITTLE_RETINA
    result = cameras.noise(cv2.convertScaleAbs(result), rng.uniform(0, 1.8))
    return cv2.copyTo(result, fov.view(np.uint8)), fault


def _depth(fov: Mask, share: float, waviness: float, rng: np.random.Generator) -> np.ndarray:
    """How far each pixel lies behind an edge that cuts off a `share` of the field, in its diameters."""
    y, x = (np.float32(axis / DIAMETER) for axis in np.ogrid[: fov.shape[0], : fov.shape[1]])
    angle = rng.uniform(0, 2 * math.pi) if waviness else int(rng.integers(4)) * math.pi / 2
    depth = x * math.cos(angle) + y * math.sin(angle) + waviness * smooth_noise(fov.shape, 250, rng)
    return np.quantile(depth[::8, ::8][fov[::8, ::8]], share) - depth


def _papered(picture: Bytes, covered: Mask, rng: np.random.Generator) -> Bytes:
    """With a page or a banner where it is `covered`, as if the field of view had been drawn too large."""
    shade = rng.choice([0, 255, rng.uniform(0, 255)])
    page = np.full_like(picture, (shade + rng.normal(0, 12, 3)).clip(0, 255))
    if rng.random() < 0.5:
        _write(page, [255.0 * (shade < 128)] * 3, rng)
    return cv2.copyTo(page, covered.view(np.uint8), picture.copy())


def _write(page: Bytes, ink: list[float], rng: np.random.Generator) -> None:
    height = int(rng.integers(8, 50))
    for y in range(height, len(page), height):
        text = "".join(rng.choice(list("abcdefghilmnorstuwyAEPT019   "), rng.integers(5, 90)))
        cv2.putText(page, text, (10, y), int(rng.integers(3)), height / 45, ink)


def other_picture(cameras: Cameras) -> tuple[Bytes, Mask]:
    """A picture of no retina, and its field of view: clouds, overlapping shapes, strokes, text or noise."""
    rng = cameras.rng
    shape = (int(rng.integers(300, 500)), int(rng.integers(400, 500)))
    base = rng.choice([rng.uniform(0, 255, 3), rng.uniform((120, 40, 0), (255, 140, 80)), np.full(3, 240)])
    spread = rng.uniform(10, 90)

    def colour() -> list[float]:
        return (base + spread * (rng.normal() + rng.normal(0, 0.4, 3))).clip(0, 255).tolist()

    def place() -> list[int]:
        return rng.integers(0, shape[::-1]).tolist()

    picture = np.full((*shape, 3), base, np.uint8)
    kind = rng.integers(6)
    for _ in range(int(np.exp(rng.uniform(1, 6.5))) if kind < 3 else 0):
        size = int(np.exp(rng.uniform(1, 5)))
        if kind == 0:
            cv2.ellipse(
                picture,
                place(),
                rng.integers(1, 2 * size, 2).tolist(),
                rng.uniform(0, 180),
                0,
                360,
                colour(),
                -1,
            )
        elif kind == 1:
            cv2.fillPoly(picture, [(place() + rng.normal(0, size, (4, 2))).astype(np.int32)], colour())
        else:
            corner, (across, down) = place(), rng.integers(1, 3 * size, 2).tolist()
            cv2.rectangle(picture, (*corner, across, down), colour(), int(rng.choice([-1, 1, 2])))
    if kind == 3:
        _write(picture, rng.uniform(0, 90, 3).tolist(), rng)
    clouds, slope = np.zeros(shape, np.float32), rng.uniform(0, 1.2)
    for size in 2, 5, 12, 30, 80, 200:
        clouds += smooth_noise(shape, size, rng) * size**slope
    texture = clouds[..., None] / clouds.std() * rng.uniform(0, 45) * rng.uniform(0.6, 1.2, 3)
    picture = cameras.vary((picture + texture).clip(0, 255).astype(np.uint8), grey=0.3)
    if rng.random() < 0.2:
        picture = cameras.noise(picture, rng.uniform(5, 80))
    fov = np.ones(shape, np.uint8)
    if rng.random() < 0.6:
        fov = np.asarray(
            cv2.circle(0 * fov, (shape[1] // 2, shape[0] // 2), shape[1] // 2, [1], -1), np.uint8
        )
    return picture * fov[..., None], fov.view(bool)
