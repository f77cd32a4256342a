"""The vessel network: one output for the style of each training set."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fabc_dask.imaging.relief import relief
from fabc_dask.methods.unet.styles import OUTPUTS
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import Cameras, crops, lesion_layers, turned, with_other_rim
from fabc_dask.rebuild.data import Sets
from fabc_dask.rebuild.fitting import Batch, Run, fit
from fabc_dask.rebuild.mixture import Recipe
from fabc_dask.rebuild.trainable import Trainable


def loss(outputs: Tensor, vessels: Tensor, style: Tensor) -> Tensor:
    """Cross-entropy and soft Dice of the output in each example's own style."""
    scores, truth = outputs[torch.arange(len(style)), style], vessels[..., 0] / 255
    chance = scores.sigmoid()
    overlap = (chance * truth).mean()
    dice = 2 * overlap / ((chance - truth).square().mean() + 2 * overlap + 1e-6)
    return functional.binary_cross_entropy_with_logits(scores, truth) + 0.5 * (1 - dice)


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    eyes = recipe.eyes(sets, run, lambda _, eye: [eye._replace(labels=eye.labels[..., 3:].copy())])
    lesions = lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        name, eye = recipe.choose(eyes, rng)
        eye, cameras = with_other_rim(turned(eye, rng), rng), Cameras(rng, lesions)
        planes = relief(cameras.vary(cameras.with_reflex(eye), grey=0.2), eye.fov)
        count = recipe.crops_per_photograph
        return *crops(planes, eye, recipe.crop, count, rng), np.full(count, OUTPUTS.index(name))

    network = Trainable(Layout(4, recipe.widths, len(OUTPUTS)), recipe.seed)
    fit(network, recipe, draw, loss, run)
    return network.weights()
