"""The network that outlines the optic disc in a square around it."""

import math

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from fabc_dask.anatomy.disc import SIZE, SPAN
from fabc_dask.imaging.fov import fov_diameter
from fabc_dask.imaging.relief import relief
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import BLOTCH_COLOURS, Cameras, lesion_layers, smooth_noise
from fabc_dask.rebuild.data import Labelled, Sets
from fabc_dask.rebuild.fitting import Batch, Run, Schedule, fit
from fabc_dask.rebuild.trainable import Trainable

# The disc's diameter in the copies that are kept: a little more than the network sees.
KEPT_DISC = 1.2 * SIZE / SPAN


class Recipe(Schedule):
    sets: tuple[str, ...]
    drawn_lesions: int


def _kept(eye: Labelled) -> tuple[Labelled, np.ndarray]:
    """An eye at the size at which it is kept, and its disc's centre."""
    diameter = 2 * math.sqrt(np.count_nonzero(eye.labels) / math.pi)
    eye = eye.at(fov_diameter(eye.fov) * KEPT_DISC / diameter)
    return eye, np.argwhere(eye.labels[..., 0] > 127).mean(axis=0)[::-1]


def _with_atrophy(picture: np.ndarray, disc: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A pale or dark crescent or halo against the disc, which is no part of it."""
    distance = cv2.distanceTransform((disc < 128).view(np.uint8), cv2.DIST_L2, 3)
    reach = rng.uniform(0, 9) + rng.uniform(3, 9) * smooth_noise(disc.shape, 60, rng)
    reach *= rng.choice([1, 1, 2.5])  # A myopic eye's can be wider than the disc's radius.
    crescent = ((reach - distance) / rng.uniform(1, 4)).clip(0, 1) * (distance / 2).clip(0, 1)
    crescent *= rng.uniform(0.1, 0.45) * (1 + rng.uniform(0.1, 0.5) * smooth_noise(disc.shape, 6, rng))
    colour = np.array(BLOTCH_COLOURS[rng.choice([2, 3, 4, 4])], np.float32)
    return cv2.convertScaleAbs(picture * np.exp(crescent[..., None] * colour))


def loss(outputs: Tensor, disc: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(outputs[:, 0], disc / 255)


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    eyes = run.map(_kept, (eye for name in recipe.sets for eye in sets.with_masks(name, "disc")))
    lesions = lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        eye, centre = eyes[rng.integers(len(eyes))]
        # Most squares are as the last pass cuts them, and the others as the first may.
        span, error = (SPAN * rng.uniform(0.88, 1.14), 3) if rng.random() < 0.65 else (rng.uniform(1.2, 4), 8)
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), SIZE / (span * KEPT_DISC))[:, :2]
        turn = turn * (rng.choice([-1, 1], 2) * rng.uniform(0.9, 1.1, 2))[:, None]
        matrix = np.column_stack([turn, SIZE / 2 + rng.normal(0, error, 2) - turn @ centre])
        planes = eye.photograph, eye.fov.view(np.uint8), eye.labels
        picture, inside, disc = (
            np.asarray(cv2.warpAffine(p, matrix, (SIZE, SIZE)), np.uint8) for p in planes
        )
        if rng.random() < 0.15:  # The rim passes near the disc, or through it.
            inside[: rng.integers(10, 50)] = 0
        if rng.random() < 0.4:
            picture = _with_atrophy(picture, disc, rng)
        picture = Cameras(rng, lesions).vary(picture, grey=0.2, harsh=0.6)
        return relief(picture, inside.view(bool))[None], disc[None]

    network = Trainable(Layout(4, recipe.widths, 1), recipe.seed)
    fit(network, recipe, draw, loss, run)
    return network.weights()
