"""Write segmented images with their masks as OME-Zarr."""

from __future__ import annotations

from fabc_dask.runtime.batch.tables import given_pixel_size
from fabc_dask.runtime.review import chosen_retinas
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFolder, OutputFolder, RowNames
from fabc_dask.store.folder import Folder
from fabc_dask.store.results import file_name


@command(says=lambda paths, _: "\n".join(paths))
def export(results: InputFolder, sources: RowNames, out: OutputFolder) -> list[str]:
    """Write some rows' photographs and masks as OME-Zarr 0.5, one image each.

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
    from fabc_dask.store.ome import write_ome_zarr

    folder, paths = Folder.at(results), []
    for row, retina, _, pixel_size_um in chosen_retinas(folder, sources):
        paths.append(Folder.at(out) / f"{file_name(row['name'])}.ome.zarr")
        size = given_pixel_size(row["columns"]) or pixel_size_um
        write_ome_zarr(Folder(paths[-1]), row["name"], retina.photograph, retina.vessels, size)
    return paths
