"""The vessel network: one output for the style of each training set."""

import cv2
import numpy as np
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from fabc_dask.imaging.relief import relief
from fabc_dask.methods.unet.styles import OUTPUTS
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import Cameras, crops, lesion_layers, turned, with_other_rim
from fabc_dask.rebuild.data import Labelled, Sets
from fabc_dask.rebuild.fitting import Batch, Run, fit
from fabc_dask.rebuild.mixture import Recipe
from fabc_dask.rebuild.teacher import Teacher
from fabc_dask.rebuild.trainable import Trainable

# What the teacher's label in one style counts for, where an observer's counts 1.
TAUGHT = 0.5


def loss(outputs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy and soft Dice of each style, with (N, style) weights."""
    truth, found = labels.permute(0, 3, 1, 2).contiguous() / 255, outputs.sigmoid()

    def mean(planes: Tensor) -> Tensor:
        return (planes.mean((2, 3)) * weights).sum() / weights.sum()

    overlap = mean(found * truth)
    dice = 2 * overlap / (mean((found - truth).square()) + 2 * overlap + 1e-6)
    return (
        mean(functional.binary_cross_entropy_with_logits(outputs, truth, reduction="none")) + (1 - dice) / 2
    )


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    teacher = Teacher.named(recipe.teacher, run) if recipe.teacher else None

    def in_each_style(name: str, eye: Labelled) -> list[Labelled]:
        labels = eye.labels[..., -1:].repeat(len(OUTPUTS), axis=2)
        if teacher:
            for style, log_odds in enumerate(teacher(relief(eye.photograph, eye.fov))):
                if OUTPUTS[style] != name:
                    labels[..., style] = cv2.convertScaleAbs(expit(log_odds), alpha=255)
        return [eye._replace(labels=labels)]

    eyes, lesions = recipe.eyes(sets, run, in_each_style), lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        name, eye = recipe.choose(eyes, rng)
        eye, cameras = with_other_rim(turned(eye, rng), rng), Cameras(rng, lesions)
        planes = relief(cameras.vary(cameras.with_reflex(eye), grey=0.2), eye.fov)
        weights = [1 if output == name else TAUGHT * bool(teacher) for output in OUTPUTS]
        count = recipe.crops_per_photograph
        return *crops(planes, eye, recipe.crop, count, rng), np.array([weights] * count, np.float32)

    network = Trainable(Layout(4, recipe.widths, len(OUTPUTS)), recipe.seed)
    fit(network, recipe, draw, loss, run)
    return network.weights()
