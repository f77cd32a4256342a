"""The cascade's stages, applied to a scene."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.trees import Trees
from fabc_dask.methods.cascade.scene import LABELS, NEIGHBOURHOOD, Pixels, Scene
from fabc_dask.methods.protocol import Floats, Mask
from fabc_dask.networks.perceptron import Filters

# Each patch stage in turn looks only at pixels whose log-odds so far lie in its range. It takes every other
# one, and their votes fill the gaps.
CANDIDATE_RANGES = ((-4.1, np.inf), (-3.5, np.inf), (-2.7, 3.5))
# Inputs that the trees also see unfiltered: the neighbourhood's figures, the scale and the log-odds so far.
UNFILTERED = len(NEIGHBOURHOOD) + 2
BLOCK_PIXELS = 1024


class Stage(NamedTuple):
    """Trees, and in a patch stage the filters that feed them."""

    trees: Trees
    filters: Filters | None = None

    def describe(self) -> dict[str, Any]:
        arrays = vars(self.trees) | (vars(self.filters) if self.filters else {})
        # The shortest decimals that give back each 32-bit value.
        return {
            name: array.astype(str).astype(array.dtype.kind + "8").tolist() for name, array in arrays.items()
        }

    @classmethod
    def restore(cls, description: dict[str, Any], inputs: int) -> "Stage":
        """The stage that `describe` gave. The kernels check no bounds, so its sizes are checked here."""
        arrays = {name: np.array(values, np.float32) for name, values in description.items()}
        trees, filters = Trees(arrays["features"].astype(np.int64), arrays["cuts"], arrays["leaves"]), None
        count, depth = trees.features.shape
        fits, features = (
            trees.cuts.shape == (count, depth) and trees.leaves.shape == (count, 2**depth),
            inputs,
        )
        if "weights" in arrays:
            filters, size = (
                Filters(arrays["weights"], arrays["second"], arrays["readout"]),
                len(arrays["weights"]),
            )
            shapes = [(size, inputs + 1), (size, size + 1), (len(LABELS), size + 1)]
            fits &= [array.shape for array in vars(filters).values()] == shapes
            features = len(filters.readout) + len(filters.weights) + UNFILTERED
        if not fits or trees.features.min() < 0 or trees.features.max() >= features:
            raise ValueError("a stage's arrays do not fit together")
        return cls(trees, filters)


def candidates(scene: Scene, stage: int) -> Pixels:
    return scene.candidates(*CANDIDATE_RANGES[min(stage, len(CANDIDATE_RANGES)) - 1], stage % 2)


def filter_features(filters: Filters, inputs: Floats) -> Floats:
    """The (feature, pixel) input of a patch stage's trees. The first row is where their sum starts."""
    features = np.empty((len(filters.readout) + len(filters.weights) + UNFILTERED, len(inputs)), np.float32)
    filters.respond(inputs, features)
    features[-UNFILTERED:] = inputs[:, -UNFILTERED:].T
    return features


def run_stages(
    stages: Sequence[Stage], photograph: NDArray[np.uint8], fov: Mask, own_diameter: float
) -> Scene:
    """The scene after the first stage and any patch stages."""
    scene = Scene(photograph, fov, own_diameter)
    for number, (trees, filters) in enumerate(stages):
        if filters is None:
            for strip, features in scene.first_features():
                margin = np.zeros(features.shape[1:], np.float32)
                trees.add_to(margin.ravel(), features.reshape(len(features), -1))
                np.copyto(scene.log_odds[strip], margin, where=scene.fov[strip])
            scene.first_log_odds = scene.log_odds.copy()
            continue
        pixels = candidates(scene, number)
        frames, margins = scene.frames(pixels), np.empty(len(pixels), np.float32)
        for part, inputs in scene.patches(pixels, frames, BLOCK_PIXELS):
            features = filter_features(filters, inputs)
            margins[part] = features[0]
            trees.add_to(margins[part], features)
            features[0] = margins[part]
            scene.votes.cast(pixels[part], frames[part], features)
        scene.log_odds.ravel()[pixels] = margins
        scene.own_log_odds = scene.log_odds.copy()
        scene.votes.settle(scene.log_odds, scene.fov)
    return scene
