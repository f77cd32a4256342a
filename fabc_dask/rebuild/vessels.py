"""The vessel network: one output for the style of each training set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fabc_dask.imaging.relief import relief
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import Cameras, crops, drawn_lesions, lifted_lesions, turned, with_other_rim
from fabc_dask.rebuild.data import Sets
from fabc_dask.rebuild.fitting import Batch, Schedule, Trainable, fit, in_quarters, shuffled

OUTPUTS = ("drive", "chase", "hrf", "gave")


class Recipe(Schedule):
    crop: int
    crops_per_photograph: int
    drawn_lesions: int
    # For each set, its share of the examples, and the diameters at which it is shown.
    shares: dict[str, float]
    diameters: dict[str, tuple[int, ...]]


def examples(recipe: Recipe, sets: Sets, rng: np.random.Generator) -> Iterator[Batch]:
    eyes = [
        [eye.at(diameter) for eye in sets.with_masks(name, "vessels") for diameter in recipe.diameters[name]]
        for name in OUTPUTS
    ]
    lesions = [lifted_lesions(eye.at(800)) for eye in sets.with_masks("idrid", "haemorrhages", "exudates")]
    cameras = Cameras(rng, lesions + [drawn_lesions(rng) for _ in range(recipe.drawn_lesions)])
    while True:
        output = rng.choice(len(OUTPUTS), p=[recipe.shares[name] for name in OUTPUTS])
        eye = with_other_rim(turned(eyes[output][rng.integers(len(eyes[output]))], rng), rng)
        planes = relief(cameras.vary(eye.photograph, grey=0.2), eye.fov)
        for crop in crops(eye.fov, recipe.crop, recipe.crops_per_photograph, rng):
            yield planes[crop].copy(), (eye.labels[crop][..., 0] * eye.fov[crop]), np.array(output)


def loss(outputs: Tensor, coverage: Tensor, output: Tensor) -> Tensor:
    """Cross-entropy and soft Dice, of each example's own style."""
    scores, truth = outputs[torch.arange(len(output)), output], in_quarters(coverage) / 255
    chance = scores.sigmoid()
    dice = 2 * (chance * truth).sum() / (chance.square().sum() + truth.square().sum() + 1)
    return functional.binary_cross_entropy_with_logits(scores, truth) + 0.5 * (1 - dice)


def train(recipe: Recipe, sets: Sets, checkpoint: Path) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(recipe.seed)
    batches = shuffled(examples(recipe, sets, rng), recipe.batch, min(recipe.steps, 1000), rng)
    return fit(
        Trainable(Layout(4, recipe.widths, len(OUTPUTS)), recipe.seed), recipe, batches, loss, checkpoint
    )
