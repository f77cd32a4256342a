"""The cascade's stages, applied to a scene."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.filters import Filters
from fabc_dask.boosting.trees import Trees
from fabc_dask.methods.cascade_scene import NEIGHBOURHOOD, Scene
from fabc_dask.methods.protocol import Floats, Mask

# Each patch stage in turn looks only at pixels whose log-odds so far lie in its range.
CANDIDATE_RANGES = ((-3.7, np.inf), (-3.1, np.inf), (-2.5, 3.0))
# Inputs that the trees also see unfiltered: the neighbourhood's figures, the scale and the log-odds so far.
UNFILTERED = len(NEIGHBOURHOOD) + 2
BLOCK_PIXELS = 512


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
            filters = Filters(arrays["weights"], arrays["readout"])
            fits &= (filters.weights.shape[1], filters.readout.shape[1]) == (
                inputs + 1,
                len(filters.weights) + 1,
            )
            features = len(filters.readout) + len(filters.weights) + UNFILTERED
        if not fits or trees.features.min() < 0 or trees.features.max() >= features:
            raise ValueError("a stage's arrays do not fit together")
        return cls(trees, filters)


def candidate_range(stage: int) -> tuple[float, float]:
    return CANDIDATE_RANGES[min(stage, len(CANDIDATE_RANGES)) - 1]


def filter_features(filters: Filters, inputs: Floats) -> Floats:
    """The (feature, pixel) input of a patch stage's trees. The first row is where their sum starts."""
    features = np.empty((len(filters.readout) + len(filters.weights) + UNFILTERED, len(inputs)), np.float32)
    filters.respond(inputs, features)
    features[-UNFILTERED:] = inputs[:, -UNFILTERED:].T
    return features


def run_stages(stages: Sequence[Stage], photograph: NDArray[np.uint8], fov: Mask) -> Scene:
    """The scene after the first stage and any patch stages."""
    scene = Scene(photograph, fov)
    for number, (trees, filters) in enumerate(stages):
        if filters is None:
            for strip, features in scene.first_features():
                margin = np.zeros(features.shape[1:], np.float32)
                trees.add_to(margin.ravel(), features.reshape(len(features), -1))
                np.copyto(scene.log_odds[strip], margin, where=scene.fov[strip])
            scene.first_log_odds = scene.log_odds.copy()
            continue
        pixels = scene.candidates(*candidate_range(number))
        margins = np.empty(len(pixels), np.float32)
        for part, inputs in scene.patches(pixels, scene.frames(pixels), BLOCK_PIXELS):
            features = filter_features(filters, inputs)
            margins[part] = features[0]
            trees.add_to(margins[part], features)
        scene.log_odds.ravel()[pixels] = margins.clip(-20, 20)
    return scene
