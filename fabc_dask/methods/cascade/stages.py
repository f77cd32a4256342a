"""The cascade's stages, applied to a photograph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.trees import Trees
from fabc_dask.methods.cascade.planes import LABELS, NEIGHBOURHOOD, FeaturePlanes, Pixels
from fabc_dask.methods.protocol import Floats, Mask
from fabc_dask.networks.perceptron import Perceptron

# Each patch stage in turn looks only at pixels whose log-odds so far lie in its range. It takes every other
# one, and their votes fill the gaps.
CANDIDATE_RANGES = ((-4.1, np.inf), (-3.5, np.inf), (-2.7, 3.5))
# Inputs that the trees also see directly: the neighbourhood's figures, the scale and the log-odds so far.
RAW_INPUTS = len(NEIGHBOURHOOD) + 2
BLOCK_PIXELS = 1024


class Stage(NamedTuple):
    """Trees, and in a patch stage the network that feeds them."""

    trees: Trees
    network: Perceptron | None = None

    def describe(self) -> dict[str, Any]:
        layers = vars(self.network) if self.network else {}
        # The shortest decimals that give back each 32-bit value.
        return self.trees.describe() | {
            name: a.astype(str).astype("f8").tolist() for name, a in layers.items()
        }

    @classmethod
    def restore(cls, description: dict[str, Any], inputs: int) -> Stage:
        """The stage that `describe` gave. The kernels check no bounds, so its sizes are checked here."""
        if "weights" not in description:
            return cls(Trees.restore(description, inputs))
        layers = [np.array(description[name], np.float32) for name in ("weights", "second", "readout")]
        units = len(layers[0])
        if [layer.shape for layer in layers] != [
            (units, inputs + 1),
            (units, units + 1),
            (len(LABELS), units + 1),
        ]:
            raise ValueError("a network's layers do not fit together")
        return cls(Trees.restore(description, len(LABELS) + units + RAW_INPUTS), Perceptron(*layers))


def candidates(planes: FeaturePlanes, stage: int) -> Pixels:
    return planes.candidates(*CANDIDATE_RANGES[min(stage, len(CANDIDATE_RANGES)) - 1], stage % 2)


def network_features(network: Perceptron, inputs: Floats) -> Floats:
    """The (feature, pixel) input of a patch stage's trees. The first row is where their sum starts."""
    features = np.empty((len(network.readout) + len(network.weights) + RAW_INPUTS, len(inputs)), np.float32)
    network.respond(inputs, features)
    features[-RAW_INPUTS:] = inputs[:, -RAW_INPUTS:].T
    return features


def run_stages(
    stages: Sequence[Stage], photograph: NDArray[np.uint8], fov: Mask, own_diameter: float
) -> FeaturePlanes:
    """The planes after the first stage and any patch stages."""
    planes = FeaturePlanes(photograph, fov, own_diameter)
    for number, (trees, network) in enumerate(stages):
        if network is None:
            for strip, features in planes.first_features():
                margin = np.zeros(features.shape[1:], np.float32)
                trees.add_to(margin.ravel(), features.reshape(len(features), -1))
                np.copyto(planes.log_odds[strip], margin, where=planes.fov[strip])
            planes.first_log_odds = planes.log_odds.copy()
            continue
        pixels = candidates(planes, number)
        frames, margins = planes.frames(pixels), np.empty(len(pixels), np.float32)
        for part, inputs in planes.patches(pixels, frames, BLOCK_PIXELS):
            features = network_features(network, inputs)
            margins[part] = features[0]
            trees.add_to(margins[part], features)
            features[0] = margins[part]
            planes.votes.cast(pixels[part], frames[part], features)
        planes.log_odds.ravel()[pixels] = margins
        planes.own_log_odds = planes.log_odds.copy()
        planes.votes.settle(planes.log_odds, planes.fov)
    return planes
