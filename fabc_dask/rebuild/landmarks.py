"""The network that finds the disc, the fovea and the side.

Only IDRiD has positions. After a first round on it, the network labels the other sets for a second round.
"""

import logging
import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fabc_dask.anatomy.landmarks import FIELD, NEAR, SIZE, find_landmarks
from fabc_dask.anatomy.retina import DIAMETER, Retina
from fabc_dask.imaging.relief import relief
from fabc_dask.networks.layout import Layout
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.cameras import Cameras, lesion_layers
from fabc_dask.rebuild.data import TABLES, Bytes, Sets, read_retina
from fabc_dask.rebuild.fitting import Batch, Run, Schedule, fit
from fabc_dask.rebuild.trainable import Trainable

log = logging.getLogger(__name__)

UNKNOWN = np.full((2, 2), np.nan)
# Photographs are kept at this share of a `Retina`'s size, which leaves room to zoom in.
KEPT = 0.4
# From the disc to the fovea, as a share of the field's diameter, in fields of 25 to 60 degrees.
PLAUSIBLE_SPAN = (0.25, 0.62)


class Recipe(Schedule):
    first_round_share: float
    drawn_lesions: int
    unlabelled: tuple[str, ...]


class Eye(NamedTuple):
    """RGB and the field of view as four planes, (disc or fovea, x or y), and 1 if right. NaN is unknown."""

    picture: np.ndarray
    points: np.ndarray
    right: float

    @classmethod
    def of(cls, retina: Retina, points: np.ndarray, right: float = math.nan) -> Eye:
        both = np.dstack([retina.photograph, retina.fov * np.uint8(255)])
        picture = cv2.resize(both, None, fx=KEPT, fy=KEPT, interpolation=cv2.INTER_AREA)
        if math.isnan(right):
            right = (np.sign(points[0, 0] - points[1, 0]) + 1) / 2
        return cls(picture, (retina.from_photograph(points) + 0.5) * KEPT - 0.5, right)


def _model_labelled(path: Path, right: float, network: UNet) -> Eye:
    """With the network's positions, if they agree with each other and with the side, where that is known."""
    retina = read_retina(path)
    found = find_landmarks(retina, network)
    points = np.array([found.disc or UNKNOWN[0], found.fovea or UNKNOWN[1]])
    across, down = np.subtract(*retina.from_photograph(points)) / DIAMETER
    plausible = PLAUSIBLE_SPAN[0] < abs(across) < PLAUSIBLE_SPAN[1] and abs(down) < 0.45 * abs(across)
    if not plausible or right == (across < 0):
        points[1 if found.fovea is None else slice(2)] = np.nan
    return Eye.of(retina, points, right)


def _viewed(eye: Eye, rng: np.random.Generator) -> Eye:
    """Through another camera's aperture: narrower, aimed elsewhere, tilted or mirrored."""
    middle = np.array(eye.picture.shape[1::-1]) / 2
    zoom, aim = rng.uniform(0.85, 1.1), middle + rng.normal(0, 5, 2)
    if rng.random() < 0.55:
        zoom = math.exp(rng.uniform(0, 0.75))
        target = rng.choice([*np.nan_to_num(eye.points - middle), rng.normal(0, 55, 2)])
        reach = DIAMETER * KEPT * (0.62 - 0.45 / zoom)
        aim = middle + target * min(1, reach / (np.hypot(*target) + 1)) + rng.normal(0, 10, 2)
    mirror = rng.choice([-1, 1], 2)
    turn = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 10), zoom * FIELD / (DIAMETER * KEPT))[:, :2]
    turn = turn * (mirror * rng.uniform(0.94, 1.06, 2))[:, None]
    shift = SIZE / 2 - turn @ aim
    picture = cv2.warpAffine(eye.picture, np.column_stack([turn, shift]), (SIZE, SIZE))
    aperture = cv2.circle(np.zeros((SIZE, SIZE), np.uint8), (SIZE // 2,) * 2, FIELD // 2 + 1, [1], -1)
    for axis, chance in (aperture, 0.3), (aperture.T, 0.1):
        if rng.random() < chance:
            cut = rng.integers(12, 42)
            axis[:cut] = axis[-cut:] = 0
    right = eye.right if mirror[0] > 0 else 1 - eye.right
    return Eye(cv2.copyTo(picture, aperture), eye.points @ turn.T + shift, right)


def draw(
    groups: list[list[Eye]], shares: list[float], lesions: list[Bytes], rng: np.random.Generator
) -> Batch:
    cameras, group = Cameras(rng, lesions), groups[rng.choice(len(groups), p=shares)]
    eye = _viewed(group[rng.integers(len(group))], rng)
    inside, picture = eye.picture[..., 3] > 250, cv2.cvtColor(eye.picture, cv2.COLOR_RGBA2RGB)
    if rng.random() < 0.3:
        picture = cameras.spot(picture)
    planes = relief(cameras.vary(picture, grey=0.25, harsh=0.5), inside)
    return planes[None], inside[None], eye.points.astype(np.float32)[None], np.array([eye.right], np.float32)


def loss(outputs: Tensor, inside: Tensor, points: Tensor, right: Tensor) -> Tensor:
    """Cross-entropy of being near each landmark, and of the side. What is unknown counts for nothing."""
    entropy = functional.binary_cross_entropy_with_logits
    along, at = torch.arange(float(SIZE), device=points.device), points.nan_to_num()[..., None, None]
    distance = torch.hypot(along - at[:, :, 0], along[:, None] - at[:, :, 1])
    near, seen = ((NEAR - distance).clamp(-2, 2) + 2) / 4, inside.float()
    places = entropy(outputs[:, :2], near, seen[:, None] * points[..., 0].isfinite()[..., None, None])
    side = (outputs[:, 2] * seen).sum((1, 2)) / (seen.sum((1, 2)) + 1)
    return 50 * places + 0.3 * entropy(side, right.nan_to_num() * 0.98 + 0.01, right.isfinite().float())


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    lesions = lesion_layers(sets, recipe.drawn_lesions, run.map)
    network = Trainable(Layout(4, recipe.widths, 3), recipe.seed)
    network.bias.data[:8] = -5  # Few pixels are near a landmark.

    def one_round(share: float, groups: list[list[Eye]], shares: list[float]) -> dict[str, np.ndarray]:
        schedule = recipe.model_copy(update={"steps": math.ceil(share * recipe.steps)})
        hurried = run._replace(seconds=share * run.seconds)
        fit(network, schedule, partial(draw, groups, shares, lesions), loss, hurried)
        return network.weights()

    columns = ("disc_x", "disc_y", "fovea_x", "fovea_y")
    idrid = [
        Eye.of(read_retina(path), np.array([float(row[name]) for name in columns]).reshape(2, 2))
        for path, row in sets.rows(TABLES["idrid_centres"])
    ]
    sides = {path: float(row["eye"] == "R") for path, row in sets.rows(TABLES["deepdrid"])}
    if run.resume:
        first, share = UNet(run.resume), 0.0
    else:
        screened = run.map(lambda path: Eye.of(read_retina(path), UNKNOWN, sides[path]), sides)
        first = UNet(one_round(share := recipe.first_round_share, [idrid, screened], [0.8, 0.2]))

    screened = run.map(lambda path: _model_labelled(path, sides[path], first), sides)
    unlabelled = [path for name in recipe.unlabelled for path in sets.paths(name)]
    others = run.map(lambda path: _model_labelled(path, math.nan, first), unlabelled)
    log.info(
        "model-labelled discs and foveas: %s", sum(np.isfinite(eye.points[:, 0]) for eye in screened + others)
    )
    return one_round(1 - share, [idrid, screened, others], [0.42, 0.45, 0.13])
