"""Draw images with their vessels, in DIR/overlays."""

from __future__ import annotations

import numpy as np

from fabc_dask.report.overlay import overlay
from fabc_dask.runtime.review import chosen_retinas
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFolder, RowNames
from fabc_dask.store.folder import Folder
from fabc_dask.store.png import write_png
from fabc_dask.store.results import file_name


@command(says=lambda paths, _: "\n".join(paths))
def draw_overlays(results: InputFolder, sources: RowNames) -> list[str]:
    """Draw the vessels of some rows on their photographs, in the results' folder `overlays`.

    Parameters
    ----------
    results : path
        The folder of a segmentation job.
    sources : str or list of str
        Names from the column `source`.

    Returns
    -------
    list of str
        The files' paths.

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> fabc_dask.draw_overlays("results", "a.png")
    ['...overlays...a.png.png']
    """
    folder, paths = Folder.at(results), []
    for row, retina, _ in chosen_retinas(folder, sources):
        key = f"overlays/{file_name(row['name'])}.png"
        write_png(folder, key, np.ascontiguousarray(overlay(retina)[..., ::-1]))
        paths.append(folder / key)
    return paths
