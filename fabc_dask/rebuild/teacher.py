"""A network as its own teacher: it is right more often on average over many views than in any one."""

import numpy as np

from fabc_dask.networks.unet import Bytes, Floats, UNet


def averaged(network: UNet, planes: Bytes) -> Floats:
    """The mean log-odds of the eight ways to turn and mirror `planes`."""
    views = []
    for _ in range(4):
        views += [network(planes), network(planes.swapaxes(0, 1)).swapaxes(1, 2)]
        planes, views = np.rot90(planes), [np.rot90(view, axes=(1, 2)) for view in views]
    return np.asarray(np.mean(views, axis=0), np.float32)
