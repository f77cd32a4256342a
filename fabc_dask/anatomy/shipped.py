"""The weights that come with the package."""

import hashlib
import json
from functools import cache
from importlib.resources import files

import numpy as np

from fabc_dask.networks.unet import UNet

_FOLDER = files("fabc_dask.anatomy") / "weights"
NETWORKS = ("artery_vein", "landmarks", "disc", "quality")


def weights(name: str) -> dict[str, np.ndarray]:
    with (_FOLDER / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


@cache
def unet(name: str) -> UNet:
    return UNet(weights(name))


def training_photographs(name: str) -> list[str]:
    """The digests of those whose labels the network `artery_vein` or `disc` learned."""
    return list(json.loads((_FOLDER / "training.json").read_text())[name])


@cache
def digest() -> str:
    """Changes whenever any of the weights do, so that a table need never mix two sets of them."""
    return hashlib.sha256(b"".join((_FOLDER / f"{name}.npz").read_bytes() for name in NETWORKS)).hexdigest()[
        :32
    ]
