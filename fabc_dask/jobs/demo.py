"""Segment the public-domain photograph that comes with scikit-image."""

import os

import numpy as np
from skimage.data import retina

from fabc_dask.report.overlay import overlay
from fabc_dask.store.folder import Folder
from fabc_dask.store.models import load_model
from fabc_dask.store.png import write_png

DEMO_FOLDER = "fabc-demo"


def demo(out: str | os.PathLike[str] = DEMO_FOLDER) -> str:
    """Write `overlay.png` and `mask.png` to the folder `out`, and return the overlay's path."""
    folder, photograph = Folder.at(out), retina()
    mask = load_model().segment(photograph).mask
    write_png(folder, "mask.png", mask)
    write_png(folder, "overlay.png", np.ascontiguousarray(overlay(photograph, mask)[..., ::-1]))
    return folder / "overlay.png"
