"""The network that tells arteries from veins, given a photograph and anyone's vessel mask."""

from functools import partial

import cv2
import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from fabc_dask.anatomy.artery_vein import INPUTS, opinion, with_vessels
from fabc_dask.errors import FabcError
from fabc_dask.imaging.relief import FLAT, relief
from fabc_dask.methods.unet.method import consensus_network
from fabc_dask.methods.unet.styles import OUTPUTS
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild import mixture
from fabc_dask.rebuild.cameras import Cameras, crops, lesion_layers, smooth_noise, turned, with_other_rim
from fabc_dask.rebuild.data import Bytes, Labelled, Sets
from fabc_dask.rebuild.fitting import Batch, Run, fit
from fabc_dask.rebuild.teacher import Teacher
from fabc_dask.rebuild.trainable import Trainable

# HRF's third class also holds vessels of unknown type, so it cannot teach crossings.
WITHOUT_CROSSINGS = "hrf"
FIRST_PASSES = 0.35
TEACHERS_PASSES = 3


class Recipe(mixture.Recipe):
    passes: int
    # The shares of the examples that show only the mask in patches, and whose earlier pass is made wrong in
    # patches. Both teach that a type goes on along a vessel.
    blinded: float
    misled: float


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


def _patches(planes: Tensor, share: float) -> Tensor:
    """(N, H, W) noise from -1 to 1. It is 1 but for some patches, in a `share` of the examples."""
    count, height, width, _ = planes.shape
    coarse = torch.randn(count, 1, height // 48 + 2, width // 48 + 2, device=planes.device)
    spared = torch.rand(count, 1, 1, 1, device=planes.device) > share
    fine = functional.interpolate(4 * coarse + 3 + 99 * spared, (height, width), mode="bilinear")
    return fine[:, 0].clamp(-1, 1)


@torch.no_grad()
def after_earlier_passes(network: Trainable, recipe: Recipe, planes: Tensor) -> Tensor:
    """The examples with the network's own opinion of them, but for some that are to be a first pass."""
    planes = planes.clone()
    seen = _patches(planes, recipe.blinded).clamp(min=0)[..., None]
    planes[..., :3] = FLAT + 0.5 + (planes[..., :3].float() - FLAT) * seen
    for earlier in range(recipe.passes - 1):
        axes = (1, 2)[earlier % 2 :]
        artery = network.eval()(planes.flip(axes))[:, 0].flip(axes) * _patches(planes, recipe.misled)
        later = torch.rand(len(planes), 1, 1, device=planes.device) > FIRST_PASSES
        planes[..., -1] = opinion(artery * later, planes)
    return planes


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    teacher = Teacher.named(recipe.teacher, run) if recipe.teacher else None
    vessels = Teacher(consensus_network().weights, run.device)

    def with_own_mask(name: str, eye: Labelled) -> list[Labelled]:
        """With the vessels that the shipped network draws, and also with an observer's, if there are any."""
        (drawn,) = vessels(relief(eye.photograph, eye.fov))
        coverage = cv2.convertScaleAbs(expit(3 * drawn) * eye.fov, alpha=255)
        if name in OUTPUTS:
            return [eye, eye._replace(labels=np.dstack([eye.labels[..., :3], coverage]))]
        if teacher is None:
            raise FabcError(f"no observer typed the vessels of {name}, so the recipe needs a teacher")
        planes = with_vessels(eye.photograph, eye.fov, coverage)
        for _ in range(TEACHERS_PASSES):
            log_odds = teacher(planes)
            planes[..., -1] = opinion(log_odds[0], planes)
        artery, crossing = expit(log_odds)
        single = coverage * (1 - crossing)
        labels = np.dstack([single * artery, single * (1 - artery), coverage * crossing, coverage])
        return [eye._replace(labels=cv2.convertScaleAbs(labels))]

    eyes, lesions = recipe.eyes(sets, run, with_own_mask), lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        name, eye = recipe.choose(eyes, rng)
        eye, cameras = with_other_rim(turned(eye, rng, any_angle=0.85), rng), Cameras(rng, lesions)
        photograph = cameras.vary(cameras.with_reflex(eye), grey=0.1, harsh=0.75)
        planes = with_vessels(photograph, eye.fov, redrawn(cv2.extractChannel(eye.labels, 3), rng))
        count = recipe.crops_per_photograph
        return *crops(planes, eye, recipe.crop, count, rng), np.full(count, name != WITHOUT_CROSSINGS)

    network = Trainable(Layout(INPUTS, recipe.widths, 2), recipe.seed)
    fit(network, recipe, draw, loss, run, partial(after_earlier_passes, network, recipe))
    return network.weights()
