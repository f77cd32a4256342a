"""The quality model: ridge regressions on a frozen ImageNet network's description of a photograph.

One score learns DeepDRiD's grades. Another also learns, on photographs spoilt on purpose, how far the
vessel mask has moved.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from huggingface_hub import hf_hub_download
from pydantic import BaseModel, ConfigDict
from safetensors.numpy import load_file

from fabc_dask.anatomy.quality import ARTEFACT, BLUR, FAULTS, LITTLE_RETINA, describe
from fabc_dask.anatomy.retina import Retina
from fabc_dask.imaging.relief import relief
from fabc_dask.methods.unet.method import consensus_network
from fabc_dask.networks.mobilenet import describer, folded
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.cameras import Cameras, lesion_layers
from fabc_dask.rebuild.data import TABLES, Bytes, Mask, Sets, read_retina
from fabc_dask.rebuild.faults import other_picture, spoilt
from fabc_dask.rebuild.fitting import Run

# The marks of a photograph that graders find nothing wrong with, and of one that shows nothing.
BEST, WORST = 2.0, -0.5
NO_FAULTS = (0.0,) * len(FAULTS)
UNKNOWN_FAULTS = (math.nan,) * len(FAULTS)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # timm's model.safetensors, or the repository on the Hugging Face Hub to download it from.
    trunk: str
    # Sets whose photographs are all sound, and sets of diseased eyes, most of which are, with their mark.
    sound: tuple[str, ...]
    diseased: tuple[str, ...]
    diseased_mark: float
    # Harmless copies of each photograph, and spoilt copies of each such copy of one that is sound or best.
    graded_copies: int
    sound_copies: int
    diseased_copies: int
    spoilt_copies: int
    other_pictures: int
    drawn_lesions: int
    # A photograph is poor under this mark, and ungradable under 0. A spoilt one gets it where its mask has
    # lost this much of its Dice with the unspoilt photograph's, or its density has moved by this share.
    poor_under: float
    poor_at_dice_lost: float
    poor_at_density_moved: float
    # A picture is no fundus under this, on a scale from -1 for drawn pictures to 1 for retinas.
    fundus_from: float
    ridge: float
    graders_ridge: float
    seed: int = 0


class Example(NamedTuple):
    """The targets of a picture, NaN where unknown."""

    retina: Retina
    mark: float
    faults: tuple[float, ...] = NO_FAULTS
    fundus: float = 1
    # How far spoiling has moved its vessel mask.
    dice_lost: float = math.nan
    density_moved: float = math.nan


class Source(NamedTuple):
    """A photograph, or None for a drawn picture of something else, and how many copies to make of it."""

    path: Path | None
    mark: float
    faults: tuple[float, ...]
    copies: int


def graded(row: dict[str, str]) -> tuple[float, tuple[float, ...]]:
    """The mark and the faults that a row of DeepDRiD's grades stands for."""
    blur, artefact = 1 - float(row["clarity"]) / 10, float(row["artefact"]) / 10
    off_field = max(0.8 - float(row["field_definition"]) / 10, 0)
    faults = dict.fromkeys(FAULTS, 0.0) | {BLUR: blur, ARTEFACT: artefact, LITTLE_RETINA: off_field}
    rejected = 1 - float(row["gradable"])
    return BEST - 0.7 * rejected - 1.1 * blur - 0.7 * artefact - 0.3 * off_field, tuple(faults.values())


def as_good(retina: Retina, cameras: Cameras, narrowed: float) -> Retina:
    """The same photograph from another camera, or of a sicker eye, with a chance of a narrower field."""
    rng = cameras.rng
    picture, fov = retina.photograph, retina.fov.copy()
    for _ in range(rng.choice(3, p=(0.55, 0.3, 0.15))):
        picture = cameras.sicken(picture)
    picture = cameras.recolour(picture, 0.8)
    if rng.random() < 0.35:
        picture = _vivid(picture, fov, rng)
    if rng.random() < 0.15:
        picture = cameras.grey(picture)
    height, width = fov.shape
    if rng.random() < narrowed:
        radius = int(width * rng.uniform(0.3, 0.45))
        centre = (np.array([width, height]) / 2 + rng.uniform(-0.7, 0.7, 2) * (width / 2 - radius)).astype(
            int
        )
        if (shape := rng.random()) < 0.25:
            (fov if rng.random() < 0.5 else fov.T)[: int(rng.uniform(0.2, 0.5) * min(fov.shape))] = False
        elif shape < 0.75:
            fov &= cv2.circle(np.zeros(fov.shape, np.uint8), centre.tolist(), radius, [1], -1).view(bool)
        else:
            square = (*(centre - 0.7 * radius).astype(int).tolist(), int(1.4 * radius), int(1.4 * radius))
            fov &= cv2.rectangle(np.zeros(fov.shape, np.uint8), square, [1], -1).view(bool)
    elif rng.random() < 0.3:
        cut = int(rng.uniform(0.35, 0.47) * width)
        fov[: max(height // 2 - cut, 0)] = fov[height // 2 + cut :] = False
    size = (
        (np.array([width, height]) * rng.uniform(0.66, 1) * rng.uniform(0.96, 1.04, 2)).astype(int).tolist()
    )
    picture = cameras.noise(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), rng.uniform(0, 1.2))
    if rng.random() < 0.4:
        picture = cameras.compress(picture, int(rng.integers(70, 95)))
    fov = cv2.resize(fov.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    flip = np.s_[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    return Retina.of(np.ascontiguousarray(picture[flip]), np.ascontiguousarray(fov[flip]))


def _vivid(picture: Bytes, fov: Mask, rng: np.random.Generator) -> Bytes:
    """Red may be clipped and blue absent. Vessels are drawn from green, which stays well exposed."""
    means = np.array(cv2.mean(picture, fov.view(np.uint8))[:3]) + 1
    wanted = rng.uniform(60, 150) * np.array([rng.uniform(1.1, 2.8), 1, rng.random() ** 2])
    return cv2.multiply(picture, (*(wanted / means).clip(0, 3), 0))


def spoilt_copies(sound: Retina, count: int, cameras: Cameras, vessels: UNet) -> Iterator[Example]:
    def mask(picture: Bytes) -> Mask:
        return (vessels(relief(picture, sound.fov))[0] > 0) & sound.fov

    before = mask(sound.photograph)
    for _ in range(count):
        picture, fault = spoilt(sound.photograph, sound.fov, cameras)
        after = mask(picture)
        kept, had, has = (np.count_nonzero(pixels) + 1 for pixels in (before & after, before, after))
        faults = tuple(float(name == fault) for name in FAULTS)
        yield Example(
            sound._replace(photograph=picture),
            math.nan,
            faults,
            1,
            1 - 2 * kept / (had + has),
            abs(has / had - 1),
        )


def sources(recipe: Recipe, sets: Sets) -> Iterator[Source]:
    for path, row in sets.rows(TABLES["deepdrid"]):
        mark, faults = graded(row)
        yield Source(path, mark, faults, recipe.graded_copies)
    for name in recipe.sound:
        for path in sets.paths(name):
            yield Source(path, BEST, NO_FAULTS, recipe.sound_copies)
    for name in recipe.diseased:
        for path in sets.paths(name):
            yield Source(path, recipe.diseased_mark, UNKNOWN_FAULTS, recipe.diseased_copies)
    yield from [Source(None, math.nan, UNKNOWN_FAULTS, 0)] * recipe.other_pictures


def examples(source: Source, recipe: Recipe, cameras: Cameras, vessels: UNet) -> Iterator[Example]:
    if source.path is None:
        yield Example(Retina.of(*other_picture(cameras)), source.mark, source.faults, -1)
        return
    retina = read_retina(source.path)
    yield Example(retina, source.mark, source.faults)
    for _ in range(source.copies):
        copy = as_good(retina, cameras, 0.3 * (source.mark == BEST))
        yield Example(copy, source.mark, source.faults)
        if source.mark == BEST:
            yield from spoilt_copies(copy, recipe.spoilt_copies, cameras, vessels)


def readouts(recipe: Recipe, descriptions: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """What `Judge` takes, from rows of (mark, *faults, fundus, Dice lost, density moved)."""
    marks, faults, fundus, moved = np.split(targets, [1, -3, -2], axis=1)
    harm = (moved / (recipe.poor_at_dice_lost, recipe.poor_at_density_moved)).max(axis=1, keepdims=True)
    is_spoilt, spoilt_marks = np.isfinite(harm), np.maximum(BEST - (BEST - recipe.poor_under) * harm, WORST)
    spread = descriptions.std(axis=0) + 1e-3
    fitted = [
        _ridge(descriptions, spread, y, ridge)
        for y, ridge in (
            (marks / recipe.poor_under, recipe.graders_ridge),
            (np.where(is_spoilt, spoilt_marks, marks) / recipe.poor_under, recipe.ridge),
            (faults * np.where(is_spoilt, np.minimum(1 - spoilt_marks / BEST, 1), 1), recipe.ridge),
            (fundus - recipe.fundus_from, recipe.ridge),
        )
    ]
    readout, offsets = (np.concatenate(part).astype(np.float32) for part in zip(*fitted, strict=True))
    return {"readout": readout, "offsets": offsets}


def _ridge(x: np.ndarray, spread: np.ndarray, y: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(y[:, 0])
    x, y = x[known].astype(np.float64), y[known]
    centred = (x - x.mean(axis=0)) / spread
    gram = centred.T @ centred / len(x) + ridge * np.eye(len(spread))
    slopes = np.linalg.solve(gram, centred.T @ y / len(x)).T / spread
    return slopes, y.mean(axis=0) - slopes @ x.mean(axis=0)


def imagenet_trunk(source: str) -> dict[str, np.ndarray]:
    return folded(
        load_file(source if Path(source).is_file() else hf_hub_download(source, "model.safetensors"))
    )


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    trunk, lesions = imagenet_trunk(recipe.trunk), lesion_layers(sets, recipe.drawn_lesions, run.map)
    network, vessels = describer(trunk), consensus_network()

    def described(numbered: tuple[int, Source]) -> list[tuple[np.ndarray, tuple[float, ...]]]:
        number, source = numbered
        cameras = Cameras(np.random.default_rng([recipe.seed, number]), lesions)
        return [
            (describe(retina, network), (mark, *faults, *others))
            for retina, mark, faults, *others in examples(source, recipe, cameras, vessels)
        ]

    rows = [row for each in run.map(described, enumerate(sources(recipe, sets))) for row in each]
    return trunk | readouts(recipe, *map(np.array, zip(*rows, strict=True)))
