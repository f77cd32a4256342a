"""Trained networks as the teachers of others: their mean answer, over a photograph's mirror images."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import torch

from fabc_dask.errors import FabcError
from fabc_dask.imaging.relief import FLAT
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.data import Bytes
from fabc_dask.rebuild.fitting import Run
from fabc_dask.rebuild.trainable import Trainable

_MIRRORS = ((), (0,), (1,), (0, 1))
# Few shapes, since a GPU plans its kernels for each.
_SIDES = 128


class Teachers:
    def __init__(self, each: Iterable[Mapping[str, np.ndarray]], device: str) -> None:
        self.networks = [Trainable(UNet(weights).layout, 0).load(weights).to(device) for weights in each]
        self.device, self._in_use = device, threading.Lock()

    @classmethod
    def named(cls, names: Sequence[str], run: Run) -> Self:
        paths = [run.folder / f"{name}.npz" for name in names]
        if missing := [path for path in paths if not path.is_file()]:
            raise FabcError(
                f"{missing[0]} is missing: run the recipe {missing[0].stem} into that folder first"
            )
        return cls((dict(np.load(path)) for path in paths), run.device)

    @torch.no_grad()
    def __call__(self, planes: Bytes) -> np.ndarray:
        """The (output, H, W) log-odds of (H, W, input) bytes."""
        height, width = planes.shape[:2]
        margins = ((0, -height % _SIDES), (0, -width % _SIDES), (0, 0))
        padded = torch.from_numpy(np.pad(planes, margins, constant_values=FLAT))
        with self._in_use:
            padded = padded.to(self.device)
            views = torch.stack([padded.flip(axes) for axes in _MIRRORS])
            answers = torch.stack([network(views) for network in self.networks]).mean(0).permute(0, 2, 3, 1)
            upright = torch.stack([view.flip(axes) for view, axes in zip(answers, _MIRRORS, strict=True)])
            return upright.mean(0)[:height, :width].permute(2, 0, 1).contiguous().cpu().numpy()
