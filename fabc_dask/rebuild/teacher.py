"""A trained network as the teacher of another: its mean answer, over a photograph's mirror images."""

import threading
from collections.abc import Mapping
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


class Teacher:
    def __init__(self, weights: Mapping[str, np.ndarray], device: str) -> None:
        self.network = Trainable(UNet(weights).layout, 0).load(weights).to(device)
        self.device, self._in_use = device, threading.Lock()

    @classmethod
    def named(cls, recipe: str, run: Run) -> Self:
        if not (path := run.folder / f"{recipe}.npz").is_file():
            raise FabcError(f"{path} is missing: run the recipe {recipe} into that folder first")
        return cls(dict(np.load(path)), run.device)

    @torch.no_grad()
    def __call__(self, planes: Bytes) -> np.ndarray:
        """The (output, H, W) log-odds of (H, W, input) bytes."""
        height, width = planes.shape[:2]
        margins = ((0, -height % _SIDES), (0, -width % _SIDES), (0, 0))
        padded = torch.from_numpy(np.pad(planes, margins, constant_values=FLAT))
        with self._in_use:
            padded = padded.to(self.device)
            views = torch.stack([padded.flip(axes) for axes in _MIRRORS])
            answers = self.network(views).permute(0, 2, 3, 1)
            upright = torch.stack([view.flip(axes) for view, axes in zip(answers, _MIRRORS, strict=True)])
            return upright.mean(0)[:height, :width].permute(2, 0, 1).contiguous().cpu().numpy()
