"""Segment a public-domain photograph, with no download."""

from __future__ import annotations

import numpy as np
from skimage.data import retina

from fabc_dask.findings.retina import retina_only
from fabc_dask.report.overlay import overlay
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import OutputFolder
from fabc_dask.store.folder import Folder
from fabc_dask.store.models import load_model
from fabc_dask.store.png import write_png

DEMO_FOLDER = "fabc-demo"


@command(says=lambda path, _: f"The overlay is at {path}")
def demo(out: OutputFolder = DEMO_FOLDER) -> str:
    """Segment the public-domain photograph that comes with scikit-image.

    Parameters
    ----------
    out : path
        The folder for overlay.png and mask.png.

    Returns
    -------
    str
        The overlay's path.

    Examples
    --------
    >>> fabc_dask.demo()
    '...overlay.png'
    """
    folder, photograph = Folder.at(out), retina()
    mask = load_model().segment(photograph).mask
    write_png(folder, "mask.png", mask)
    write_png(folder, "overlay.png", np.ascontiguousarray(overlay(retina_only(photograph, mask))[..., ::-1]))
    return folder / "overlay.png"
