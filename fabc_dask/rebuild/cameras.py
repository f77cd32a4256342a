"""Show a training photograph as other cameras and sicker eyes would. Every step is quick, and on bytes."""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np

from fabc_dask.imaging.relief import FLAT
from fabc_dask.rebuild.data import Bytes, Labelled, Sets

# A layer multiplies a photograph by its bytes over this.
UNCHANGED = 100
LAYER_SIDE = 768
# What each does to the logarithms of red, green and blue: blood, exudate, drusen, pigment and atrophy.
BLOTCH_COLOURS = ((-0.3, -1, -0.6), (0.3, 1, 0.6), (0.3, 0.6, 0.2), (-0.9, -1, -0.6), (0.5, 1.3, 1.5))


def smooth_noise(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> np.ndarray:
    """Noise of about unit spread, in patches about `size` pixels across."""
    coarse = rng.standard_normal([int(side / size) + 3 for side in shape[:2]], np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _as_layer(logarithm: np.ndarray) -> Bytes:
    layer = (UNCHANGED * np.exp(logarithm)).round().clip(0, 255).astype(np.uint8)
    return cv2.resize(layer, (LAYER_SIDE, LAYER_SIDE), interpolation=cv2.INTER_AREA)


def lifted_lesions(eye: Labelled) -> Bytes:
    """A layer of the lesions that an eye's labels outline, against the retina around them."""
    lesions = cv2.dilate(eye.labels.max(axis=2), np.ones((3, 3), np.uint8)).astype(np.float32) / 255
    light = np.log(eye.photograph + np.float32(6))
    healthy = (eye.fov * (1 - lesions) + np.float32(1e-4))[..., None].repeat(3, axis=2)
    around = cv2.blur(light * healthy, (61, 61)) / cv2.blur(healthy, (61, 61))
    return _as_layer((light - around) * (cv2.GaussianBlur(lesions, (0, 0), 1.2) * eye.fov)[..., None])


def drawn_lesions(rng: np.random.Generator) -> Bytes:
    """A layer of ragged blotches in clusters. The largest have edges like a disc's."""
    shape = (LAYER_SIDE, LAYER_SIDE)
    logarithm = np.zeros((*shape, 3), np.float32)
    for colour in rng.choice(BLOTCH_COLOURS, 2, replace=False):
        size = np.exp(rng.uniform(np.log(5), np.log(110)))
        field = smooth_noise(shape, size, rng) + 0.3 * smooth_noise(shape, max(2, size / 3), rng)
        field += 0.8 * smooth_noise(shape, 170, rng)
        field -= np.quantile(field[::4, ::4], 1 - rng.uniform(0.02, 0.1))
        spots = cv2.GaussianBlur((field * rng.uniform(1, 3 + size / 6)).clip(0, 1), (0, 0), 1)
        logarithm += spots[..., None] * colour * rng.uniform(0.15, 0.55)
    return _as_layer(logarithm)


def lesion_layers(sets: Sets, drawn: int, each: Callable[..., list[Bytes]]) -> list[Bytes]:
    """IDRiD's lesions, and some that are drawn. `each` is a `map`."""
    outlined = sets.with_masks("idrid", "haemorrhages", "exudates")
    lifted = each(lambda eye: lifted_lesions(eye.at(800)), outlined)
    return lifted + each(drawn_lesions, np.random.default_rng(0).spawn(drawn))


def turned(eye: Labelled, rng: np.random.Generator, any_angle: float = 0.5) -> Labelled:
    """Mirrored and turned by right angles, and with a chance of `any_angle` turned and stretched further."""
    planes = [eye.photograph, eye.fov.view(np.uint8), eye.labels]
    if rng.random() < 0.5:
        planes = [cv2.transpose(plane) for plane in planes]
    if (axis := int(rng.integers(-1, 3))) < 2:
        planes = [cv2.flip(plane, axis) for plane in planes]
    height, width = planes[1].shape
    if rng.random() < any_angle:
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-45, 45), 1)
        matrix[0] *= rng.uniform(0.92, 1.08)
        ways = (cv2.INTER_CUBIC, cv2.INTER_NEAREST, cv2.INTER_LINEAR)
        planes = [
            cv2.warpAffine(p, matrix, (width, height), flags=w) for p, w in zip(planes, ways, strict=True)
        ]
    return Labelled(planes[0], planes[1].view(bool), planes[2].reshape(height, width, -1))


def with_other_rim(eye: Labelled, rng: np.random.Generator) -> Labelled:
    """Sometimes with a narrower field, and with a field of view that takes in a little of the surround."""
    photograph, labels = eye.photograph, eye.labels
    inside: Bytes = eye.fov.view(np.uint8)
    height, width = inside.shape
    if rng.random() < 0.25:
        centre = (int(width * rng.uniform(0.4, 0.6)), int(height * rng.uniform(0.4, 0.6)))
        aperture = cv2.circle(np.zeros_like(inside), centre, int(width * rng.uniform(0.36, 0.5)), [1], -1)
        aperture[: int(height * rng.uniform(0, 0.2))] = 0
        inside = cv2.bitwise_and(inside, aperture)
        soft = cv2.GaussianBlur(inside * np.uint8(255), (0, 0), rng.uniform(0.5, 2.5))
        photograph = cv2.multiply(photograph, cv2.cvtColor(soft, cv2.COLOR_GRAY2RGB), scale=1 / 255)
        labels = cv2.copyTo(labels, inside).reshape(labels.shape)
    if rng.random() < 0.3:
        inside = cv2.dilate(inside, np.ones((2 * int(rng.integers(1, 5)) + 1,) * 2, np.uint8))
    return Labelled(photograph, inside.view(bool), labels)


def crops(
    planes: Bytes, eye: Labelled, side: int, count: int, rng: np.random.Generator
) -> tuple[Bytes, Bytes]:
    """Squares of `planes` and of the eye's labels, around random places in the field of view."""
    shape = np.maximum(eye.fov.shape, side)
    centres = rng.choice(np.argwhere(eye.fov[::15, ::15]), count) * 15 + rng.integers(15, size=(count, 2))
    inside: Bytes = cv2.copyTo(eye.labels, eye.fov.view(np.uint8)).reshape(eye.labels.shape)
    inputs = np.full((count, side, side, planes.shape[-1]), FLAT, np.uint8)
    labels = np.zeros((count, side, side, inside.shape[-1]), np.uint8)
    for position, (top, left) in enumerate((centres - side // 2).clip(0, shape - side)):
        for squares, whole in (inputs, planes), (labels, inside):
            part = whole[top : top + side, left : left + side]
            squares[position, : part.shape[0], : part.shape[1]] = part
    return inputs, labels


@cache
def _grain() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((1536, 1536, 3), np.float32)


class Cameras:
    """Changes of everything but where the anatomy lies."""

    def __init__(self, rng: np.random.Generator, lesions: Sequence[Bytes] = ()) -> None:
        self.rng, self.lesions = rng, lesions

    def vary(self, photograph: Bytes, grey: float = 0.0, harsh: float = 0.7) -> Bytes:
        """Other colours; with a chance of `harsh`, other lesions, light and optics; of `grey`, no colour."""
        rng = self.rng
        if rng.random() > harsh:
            return self.recolour(photograph, 0.4)
        picture = self.sicken(photograph) if self.lesions and rng.random() < 0.6 else photograph
        picture = self.recolour(self.relight(picture, rng.uniform(0, 0.3)), 1)
        if rng.random() < 0.25:
            picture = self.haze(picture, rng.uniform(0, 0.5))
        if rng.random() < 0.3:
            picture = self.saturate(picture)
        if rng.random() < grey:
            picture = self.grey(picture)
        optics = rng.random()
        if optics < 0.22:
            picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.6))
        elif optics < 0.34:
            picture = self.defocus(picture, rng.uniform(1.5, 3.5))
        elif optics < 0.46:
            soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(1, 3))
            picture = cv2.addWeighted(picture, 1.8, soft, -0.8, 0)
        size = picture.shape[1::-1]
        if rng.random() < 0.25:
            zoom = rng.uniform(0.5, 0.9)
            picture = np.asarray(cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
        if rng.random() < 0.45:
            picture = self.noise(picture, rng.uniform(0.5, 3.5))
        if rng.random() < 0.35:
            picture = self.compress(picture, int(rng.integers(40, 95)))
        return cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC)

    def with_reflex(self, eye: Labelled) -> Bytes:
        """Sometimes with a bright line along the wide vessels of the last label, as young eyes have."""
        if self.rng.random() > 0.2:
            return eye.photograph
        depth = cv2.distanceTransform((eye.labels[..., -1] > 127).view(np.uint8), cv2.DIST_L2, 3)
        middles = (depth > cv2.dilate(depth, np.ones((3, 3), np.uint8)) - 0.4) & (depth > 2.2)
        shine = cv2.GaussianBlur(middles * np.uint8(255), (0, 0), self.rng.uniform(0.6, 1.1))
        colour = self.rng.uniform(0.1, 0.5) * np.array([[0.45], [1], [0.8]])
        return cv2.add(
            eye.photograph, cv2.multiply(eye.photograph, cv2.transform(shine, colour), scale=1 / 255)
        )

    def defocus(self, picture: Bytes, sigma: float) -> Bytes:
        """Out of focus in patches, as where the retina is swollen."""
        share = cv2.resize((0.5 + smooth_noise((32, 32), 8, self.rng)).clip(0, 1), picture.shape[1::-1])
        return cv2.blendLinear(cv2.GaussianBlur(picture, (0, 0), sigma), picture, share, 1 - share)

    def sicken(self, picture: Bytes) -> Bytes:
        rng = self.rng
        layer = self.lesions[int(rng.integers(len(self.lesions)))]
        strength = (np.arange(256) / UNCHANGED) ** rng.uniform(0.7, 1.8) * UNCHANGED
        layer = cv2.LUT(layer, strength.round().clip(0, 255).astype(np.uint8))
        height, width = picture.shape[:2]
        zoom = width / LAYER_SIDE * rng.uniform(0.8, 1.6)
        matrix = cv2.getRotationMatrix2D((LAYER_SIDE / 2, LAYER_SIDE / 2), rng.uniform(0, 360), zoom)
        matrix[:, 2] += (np.array([width, height]) - LAYER_SIDE) / 2 + rng.uniform(-0.2, 0.2, 2) * width
        layer = cv2.warpAffine(layer, matrix, (width, height), borderValue=(UNCHANGED,) * 3)
        return cv2.multiply(picture, layer, scale=1 / UNCHANGED)

    def relight(self, picture: Bytes, strength: float) -> Bytes:
        field = smooth_noise((32, 32), 10, self.rng)[..., None] * self.rng.uniform(0.7, 1.3, 3) * strength
        layer = (UNCHANGED * np.exp(field)).clip(0, 255).astype(np.uint8)
        return cv2.multiply(picture, cv2.resize(layer, picture.shape[1::-1]), scale=1 / UNCHANGED)

    def spot(self, picture: Bytes) -> Bytes:
        """A patch of glare or of shadow, which is neither a disc nor a fovea."""
        rng, patch = self.rng, np.zeros((48, 48), np.uint8)
        axes = rng.integers(1, 9) + rng.integers(0, 3, 2)
        cv2.ellipse(patch, rng.integers(4, 44, 2).tolist(), axes.tolist(), 0, 0, 360, [255], -1)
        soft = cv2.resize(cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.5, 3)), picture.shape[1::-1])
        share = soft[..., None] * np.float32(rng.uniform(0.2, 0.85) / 255)
        colour = rng.uniform(170, 255, 3).astype(np.float32) * (rng.random() < 0.55)
        return cv2.convertScaleAbs(picture + share * (colour - picture))

    def recolour(self, picture: Bytes, strength: float) -> Bytes:
        rng = self.rng
        gamma = np.exp(strength * (rng.uniform(-0.4, 0.4) + rng.uniform(-0.27, 0.27, 3)))
        gain = np.exp(strength * (rng.uniform(-0.5, 0.3) + rng.uniform(-0.3, 0.3, 3)))
        curves = 110 * gain * (np.arange(256)[:, None, None] / 110) ** gamma
        if rng.random() < 0.5 * strength:
            mixing = np.eye(3) + rng.uniform(-0.08, 0.2, (3, 3))
            picture = cv2.transform(picture, mixing / mixing.sum(axis=1, keepdims=True))
        return cv2.LUT(picture, curves.round().clip(0, 255).astype(np.uint8))

    def saturate(self, picture: Bytes) -> Bytes:
        """Vivid, as from film: blue is clipped in places, and can be brighter on a vessel than beside it."""
        rng = self.rng
        blue = np.array([rng.uniform(-0.2, 0.1), rng.uniform(-0.9, 0), rng.uniform(0.2, 1.2)])
        typical = np.quantile(picture[::16, ::16].reshape(-1, 3), 0.6, axis=0)
        matrix = np.vstack([np.eye(2, 4), [*blue, rng.uniform(-8, 16) - blue @ typical]])
        return cv2.transform(picture, matrix)

    def haze(self, picture: Bytes, strength: float) -> Bytes:
        """A veil of scattered light, as from a cataract."""
        veil = cv2.GaussianBlur(cv2.resize(picture, (32, 32)), (0, 0), 2)
        veil = cv2.resize(cv2.add(veil, (*self.rng.uniform(0, 40, 3), 0)), picture.shape[1::-1])
        return cv2.addWeighted(picture, 1 - strength, veil, strength, 0)

    def grey(self, picture: Bytes) -> Bytes:
        """Half the time red-free, which is the green plane."""
        red_free = self.rng.random() < 0.5
        plane = cv2.extractChannel(picture, 1) if red_free else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        return cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB)

    def noise(self, picture: Bytes, spread: float) -> Bytes:
        height, width = picture.shape[:2]
        top, left = self.rng.integers(1537 - height), self.rng.integers(1537 - width)
        grain: np.ndarray = _grain()[top : top + height, left : left + width]
        if self.rng.random() < 0.3 or (picture[::16, ::16, 0] == picture[::16, ::16, 1]).all():
            grain = cv2.cvtColor(cv2.extractChannel(grain, 0), cv2.COLOR_GRAY2RGB)
        return cv2.addWeighted(picture, 1, grain, spread, 0, dtype=cv2.CV_8U)

    def compress(self, picture: Bytes, quality: int) -> Bytes:
        bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
