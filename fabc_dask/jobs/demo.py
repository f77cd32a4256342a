"""Segment a public-domain photograph, with no download."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from skimage.data import retina

from fabc_dask.findings.columns import MEASURED
from fabc_dask.findings.drawing import Drawing
from fabc_dask.findings.examine import examine
from fabc_dask.findings.retina import retina_only
from fabc_dask.report.overlay import overlay
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import OutputFolder
from fabc_dask.store.folder import Folder
from fabc_dask.store.models import load_model
from fabc_dask.store.png import write_png

DEMO_FOLDER = "fabc-demo"


@command(says=lambda path, _: f"The overlay is at {path}")
def demo(out: OutputFolder = DEMO_FOLDER) -> str:
    """Find the anatomy in the public-domain photograph that comes with scikit-image, and measure it.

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
    findings = examine(photograph, found := load_model().segment(photograph))
    picture = overlay(retina_only(photograph, found.mask), Drawing.of(findings.anatomy))
    write_png(folder, "mask.png", found.mask)
    write_png(folder, "overlay.png", np.ascontiguousarray(picture[..., ::-1]))
    logger.info("%s", _describe(findings.columns()))
    return folder / "overlay.png"


def _describe(values: Mapping[str, Any]) -> str:
    lines = [f"{name:<24}{values.get(name, '')}" for name in ("quality", "eye_side", "centring")]
    shown = (column for column in MEASURED if column.heading and column.name in values)
    lines += [f"{column.name:<24}{values[column.name]:.{column.places}f}" for column in shown]
    return "\n".join(
        [*lines, "Arteries are yellow, and veins blue. The ring is the disc, and the cross the fovea."]
    )
