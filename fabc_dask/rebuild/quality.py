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
from fabc_dask.methods.unet.method import shipped_network
from fabc_dask.methods.unet.styles import STYLES
from fabc_dask.networks.mobilenet import describer, folded
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.cameras import Cameras, lesion_layers
from fabc_dask.rebuild.data import Sets, read_retina
from fabc_dask.rebuild.faults import other_picture, spoilt
from fabc_dask.rebuild.fitting import Run

# The marks of a photograph that graders find nothing wrong with, and of one that shows nothing.
BEST, WORST = 2.0, -1.0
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
    # Copies of each graded photograph, of each sound one, and spoilt copies of each that is sound or best.
    graded_copies: int
    sound_copies: int
    spoilt_copies: int
    other_pictures: int
    # A photograph is poor under this mark, which a spoilt one gets where its mask's Dice with that of the
    # unspoilt photograph has fallen by `poor_at_dice_lost`. It is ungradable under 0.
    poor_under: float
    poor_at_dice_lost: float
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
    made_up: bool = False


class Source(NamedTuple):
    """A photograph, or None for a drawn picture of something else, and how many copies to make of it."""

    path: Path | None
    mark: float
    faults: tuple[float, ...]
    copies: int
    spoilt_copies: int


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
    if rng.random() < 0.3:
        picture = cameras.sicken(picture)
    picture = cameras.recolour(picture, 0.8)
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


def spoilt_copy(retina: Retina, recipe: Recipe, cameras: Cameras, vessels: UNet) -> Example:
    before = as_good(retina, cameras, 0.15)
    picture, fault = spoilt(before.photograph, before.fov, cameras)
    first, second = (vessels(relief(p, before.fov))[0] > 0 for p in (before.photograph, picture))
    lost = 1 - 2 * np.count_nonzero(first & second) / (np.count_nonzero([first, second]) + 1)
    mark = max(BEST - (BEST - recipe.poor_under) * float(lost) / recipe.poor_at_dice_lost, WORST)
    faults = tuple(min(1 - mark / BEST, 1) * (name == fault) for name in FAULTS)
    return Example(before._replace(photograph=picture), mark, faults, made_up=True)


def sources(recipe: Recipe, sets: Sets) -> Iterator[Source]:
    for path, row in sets.rows("DeepDRiD/grades.csv"):
        mark, faults = graded(row)
        yield Source(path, mark, faults, recipe.graded_copies, recipe.spoilt_copies * (mark == BEST))
    for name in recipe.sound:
        for path in sets.paths(name):
            yield Source(path, BEST, NO_FAULTS, recipe.sound_copies, recipe.sound_copies)
    for name in recipe.diseased:
        for path in sets.paths(name):
            yield Source(path, recipe.diseased_mark, UNKNOWN_FAULTS, recipe.graded_copies, 0)
    yield from [Source(None, WORST, UNKNOWN_FAULTS, 0, 0)] * recipe.other_pictures


def examples(source: Source, recipe: Recipe, cameras: Cameras, vessels: UNet) -> Iterator[Example]:
    if source.path is None:
        yield Example(Retina.of(*other_picture(cameras)), source.mark, source.faults, -1, made_up=True)
        return
    retina = read_retina(source.path)
    yield Example(retina, source.mark, source.faults)
    for _ in range(source.copies):
        yield Example(as_good(retina, cameras, 0.3 * (source.mark == BEST)), source.mark, source.faults)
    for _ in range(source.spoilt_copies):
        yield spoilt_copy(retina, recipe, cameras, vessels)


def readouts(recipe: Recipe, descriptions: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """What `Judge` takes, from rows of (mark, *faults, fundus, made up)."""
    marks, faults, fundus, made_up = np.split(targets, [1, -2, -1], axis=1)
    scores, spread = marks / recipe.poor_under, descriptions.std(axis=0) + 1e-3
    fitted = [
        _ridge(descriptions, spread, np.where(made_up, np.nan, scores), recipe.graders_ridge),
        *(
            _ridge(descriptions, spread, y, recipe.ridge)
            for y in (scores, faults, fundus - recipe.fundus_from)
        ),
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
    trunk, lesions = imagenet_trunk(recipe.trunk), lesion_layers(sets, 0, run.map)
    network, vessels = describer(trunk), shipped_network().mixed([STYLES[None].mixture], STYLES[None].offset)

    def described(numbered: tuple[int, Source]) -> list[tuple[np.ndarray, tuple[float, ...]]]:
        number, source = numbered
        cameras = Cameras(np.random.default_rng([recipe.seed, number]), lesions)
        return [
            (describe(retina, network), (mark, *faults, *others))
            for retina, mark, faults, *others in examples(source, recipe, cameras, vessels)
        ]

    rows = [row for each in run.map(described, enumerate(sources(recipe, sets))) for row in each]
    return trunk | readouts(recipe, *map(np.array, zip(*rows, strict=True)))
