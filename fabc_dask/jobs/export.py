"""Write segmented images with their anatomy as OME-Zarr."""

import numpy as np

from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.drawing import round_disc
from fabc_dask.findings.microns import checked_pixel_size
from fabc_dask.report.overlay import COLOURS
from fabc_dask.runtime.batch.tables import given_pixel_size
from fabc_dask.runtime.review import chosen_retinas
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFolder, OutputFolder, RowNames
from fabc_dask.store.folder import Folder
from fabc_dask.store.ome import Label, write_ome_zarr
from fabc_dask.store.result_files import file_name

FOVEA_SPOT = 0.02  # The diameter of its mark, as a share of the picture's shorter side.


@command(says=lambda paths, _: "\n".join(paths))
def export(results: InputFolder, sources: RowNames, out: OutputFolder) -> list[str]:
    """Write some rows' photographs as OME-Zarr 0.5, with their vessels, types, disc and fovea as labels.

    Parameters
    ----------
    results : path
        The folder of a segmentation job.
    sources : str or list of str
        Names from the column `source`.
    out : path
        The folder for the images.

    Returns
    -------
    list of str
        The images' paths.

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> fabc_dask.export("results", "a.png", "for-napari")
    ['...for-napari...a.png.ome.zarr']
    """
    folder, paths = Folder.at(results), []
    for row, retina, anatomy, pixel_size_um in chosen_retinas(folder, sources):
        paths.append(Folder.at(out) / f"{file_name(row['name'])}.ome.zarr")
        checked, _ = checked_pixel_size(row["values"], given_pixel_size(row["columns"]) or pixel_size_um)
        size = None if np.isnan(checked) else float(checked)
        write_ome_zarr(Folder(paths[-1]), row["name"], retina.photograph, _labels(anatomy, retina.area), size)
    return paths


def _labels(anatomy: Anatomy, area: np.ndarray) -> dict[str, Label]:
    """What was found, within the `area` that may be shown, and in an overlay's colours."""
    planes = {"vessels": anatomy.vessels, **anatomy.planes()}
    if anatomy.fovea:
        planes["fovea"] = round_disc(*anatomy.fovea, FOVEA_SPOT * min(area.shape)).mask(area.shape)
    classes = {"artery_vein": ("artery", "vein", "crossing")}
    return {
        name: Label(plane * area, {each: COLOURS[each] for each in classes.get(name, [name])})
        for name, plane in planes.items()
    }
