"""The vessel network: one output for the style of each training set.

Observers give one style of a few photographs. The teacher gives their other styles, and every style of
about a thousand photographs from other cameras and of sicker eyes.
"""

from functools import partial

import numpy as np
from torch import Tensor

from fabc_dask.imaging.fov import fov_diameter
from fabc_dask.imaging.relief import relief
from fabc_dask.methods.unet.styles import OUTPUTS
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild import teacher
from fabc_dask.rebuild.cameras import Cameras, crops, lesion_layers, turned, with_other_rim
from fabc_dask.rebuild.data import Labelled, Sets
from fabc_dask.rebuild.fitting import Batch, Run, Trainable, fit


class Recipe(teacher.Recipe):
    # The weight of an observer's label against the teacher's three others together.
    observers_share: float
    # Only a set's own style is ever drawn larger than this, so the others are not learned there.
    all_styles_up_to: int


def loss(outputs: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return teacher.vessel_loss(outputs, labels.permute(0, 3, 1, 2).contiguous() / 255, weights)


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    labeller = teacher.Teacher.load(run)

    def in_every_style(eye: Labelled, name: str) -> Labelled:
        if name in OUTPUTS and fov_diameter(eye.fov) > recipe.all_styles_up_to:
            return eye._replace(labels=eye.labels[..., 3:].copy())
        styles, _ = labeller.label(eye)
        if name in OUTPUTS:
            styles[..., OUTPUTS.index(name)] = eye.labels[..., 3]
        return eye._replace(labels=styles)

    eyes = {
        name: run.map(partial(in_every_style, name=name), group)
        for name, group in recipe.eyes(sets, run).items()
    }
    lesions = lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        name, eye = recipe.choose(eyes, rng)
        eye = with_other_rim(turned(eye, rng), rng)
        planes = relief(Cameras(rng, lesions).vary(eye.photograph, grey=0.2), eye.fov)
        planes, labels = crops(planes, eye, recipe.crop, recipe.crops_per_photograph, rng)
        weights = np.full((len(planes), len(OUTPUTS)), 1 / len(OUTPUTS), np.float32)
        if name in OUTPUTS:
            share = 1 if labels.shape[-1] == 1 else recipe.observers_share
            weights[:] = np.where(np.array(OUTPUTS) == name, share, (1 - share) / (len(OUTPUTS) - 1))
        return planes, np.broadcast_to(labels, planes.shape).copy(), weights

    network = Trainable(Layout(4, recipe.widths, len(OUTPUTS)), recipe.seed)
    fit(network, recipe, draw, loss, run)
    return network.weights()
