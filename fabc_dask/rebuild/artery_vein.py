"""The network that tells arteries from veins, given a photograph and anyone's vessel mask."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from fabc_dask.anatomy.artery_vein import with_vessels
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import Cameras, crops, drawn_lesions, smooth_noise, turned
from fabc_dask.rebuild.data import Bytes, Labelled, Sets, label_path, labelled, read_mask, read_types
from fabc_dask.rebuild.fitting import Batch, Schedule, Trainable, fit, in_quarters, shuffled


class Recipe(Schedule):
    crop: int
    crops_per_photograph: int
    drawn_lesions: int
    shares: dict[str, float]
    diameters: tuple[int, ...]


def _eyes(sets: Sets, name: str) -> Iterator[Labelled]:
    """With labels of artery, vein, crossing and any vessel."""
    for path in sets.paths(name):
        artery, vein = read_types(label_path(sets.root, name, "av", path))
        vessels = read_mask(label_path(sets.root, name, "vessels", path)) | artery | vein
        yield labelled(path, artery, vein, vessels & ~artery & ~vein, vessels)


def redrawn(coverage: Bytes, rng: np.random.Generator) -> Bytes:
    """The mask as another method might draw it: wider or thinner, with gaps, and with fewer twigs."""
    soft = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.5, 1.3))
    level = (rng.uniform(45, 135) + rng.uniform(0, 25) * smooth_noise((64, 64), 2, rng)).clip(25, 200)
    above = cv2.subtract(soft, cv2.resize(level.astype(np.uint8) - 20, soft.shape[::-1]))
    return cv2.convertScaleAbs(above, alpha=rng.uniform(2.5, 6))


def examples(recipe: Recipe, sets: Sets, rng: np.random.Generator) -> Iterator[Batch]:
    eyes = {
        name: [eye.at(diameter) for eye in _eyes(sets, name) for diameter in recipe.diameters]
        for name in recipe.shares
    }
    cameras = Cameras(rng, [drawn_lesions(rng) for _ in range(recipe.drawn_lesions)])
    while True:
        name = rng.choice(list(recipe.shares), p=list(recipe.shares.values()))
        eye = turned(eyes[name][rng.integers(len(eyes[name]))], rng, any_angle=0.85)
        photograph = cameras.vary(eye.photograph, grey=0.1, harsh=0.75)
        planes = with_vessels(photograph, eye.fov, redrawn(cv2.extractChannel(eye.labels, 3), rng))
        for crop in crops(eye.fov, recipe.crop, recipe.crops_per_photograph, rng):
            # HRF's third class also holds vessels of unknown type, so it cannot teach crossings.
            yield planes[crop].copy(), eye.labels[crop].copy(), np.array(name != "hrf")


def loss(outputs: Tensor, labels: Tensor, has_crossings: Tensor) -> Tensor:
    """Cross-entropy of artery against vein, and of crossing against either, on the vessels alone."""
    on_vessel = in_quarters(labels[..., 3]).nonzero(as_tuple=True)
    example, quarter, y, x = on_vessel
    artery, vein, crossing, vessel = (labels[example, 2 * y + quarter // 2, 2 * x + quarter % 2] / 255).T
    is_artery, is_crossing = outputs[example, :, quarter, y, x].T
    softplus = functional.softplus
    types = artery * softplus(-is_artery) + vein * softplus(is_artery)
    crossings = crossing * softplus(-is_crossing) + (artery + vein) * softplus(is_crossing)
    return (types + 0.5 * crossings * has_crossings[example]).sum() / (vessel.sum() + 1)


def train(recipe: Recipe, sets: Sets, checkpoint: Path) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(recipe.seed)
    batches = shuffled(examples(recipe, sets, rng), recipe.batch, min(recipe.steps, 200), rng)
    return fit(Trainable(Layout(4, recipe.widths, 2), recipe.seed), recipe, batches, loss, checkpoint)
