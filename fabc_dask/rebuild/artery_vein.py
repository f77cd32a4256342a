"""The network that tells arteries from veins, given a photograph and anyone's vessel mask."""

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from fabc_dask.anatomy.artery_vein import with_vessels
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import Cameras, crops, lesion_layers, smooth_noise, turned, with_other_rim
from fabc_dask.rebuild.data import Bytes, Sets
from fabc_dask.rebuild.fitting import Batch, Run, Trainable, fit
from fabc_dask.rebuild.mixture import Recipe

# HRF's third class also holds vessels of unknown type, so it cannot teach crossings.
WITH_CROSSINGS = ("drive", "gave")


def redrawn(coverage: Bytes, rng: np.random.Generator) -> Bytes:
    """The mask as another method might draw it: wider or thinner, with gaps, and with fewer twigs."""
    soft = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.4, 1.2))
    level = (rng.uniform(55, 140) + rng.uniform(0, 25) * smooth_noise((64, 64), 2, rng)).clip(25, 200)
    above = cv2.subtract(soft, cv2.resize(level.astype(np.uint8) - 20, soft.shape[::-1]))
    return cv2.convertScaleAbs(above, alpha=rng.uniform(2.5, 8))


def loss(scores: Tensor, labels: Tensor, has_crossings: Tensor) -> Tensor:
    """Cross-entropy of artery against vein, and of crossing against either, on the vessels alone."""
    artery, vein, crossing, vessel = labels.permute(3, 0, 1, 2).contiguous() / 255
    is_artery, is_crossing = scores.unbind(1)
    types = (artery + vein) * functional.softplus(is_artery) - artery * is_artery
    crossings = (artery + vein + crossing) * functional.softplus(is_crossing) - crossing * is_crossing
    return (types.sum() + 0.5 * (crossings.sum((1, 2)) * has_crossings).sum()) / (vessel.sum() + 1)


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    eyes = recipe.eyes(sets, run)
    lesions = lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        name, eye = recipe.choose(eyes, rng)
        eye = with_other_rim(turned(eye, rng, any_angle=0.85), rng)
        photograph = Cameras(rng, lesions).vary(eye.photograph, grey=0.1, harsh=0.75)
        planes = with_vessels(photograph, eye.fov, redrawn(cv2.extractChannel(eye.labels, 3), rng))
        count, has_crossings = recipe.crops_per_photograph, name in WITH_CROSSINGS
        return *crops(planes, eye, recipe.crop, count, rng), np.full(count, has_crossings)

    network = Trainable(Layout(4, recipe.widths, 2), recipe.seed)
    fit(network, recipe, draw, loss, run)
    return network.weights()
