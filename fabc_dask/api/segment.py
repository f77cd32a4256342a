"""One call that segments what is in memory, or hands files on to the archive job."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fabc_dask.api.inputs import mask_from, photograph_from
from fabc_dask.api.planes import ANATOMY_PLANES
from fabc_dask.findings.examine import examine
from fabc_dask.imaging.masks import as_mask
from fabc_dask.methods.model import Model
from fabc_dask.methods.unet.method import in_style
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.command import choose_cluster
from fabc_dask.store.folder import Location
from fabc_dask.store.models import DEFAULT_MODEL, load_model

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike


@overload
def segment(image: Any = None, *, out: Location, **options: Any) -> pd.DataFrame: ...
@overload
def segment(image: Any, out: Location, **options: Any) -> pd.DataFrame: ...
@overload
def segment(image: Any, out: None = None, **options: Any) -> xr.Dataset: ...
def segment(  # type: ignore[misc]  # The overloads leave the options to this signature.
    image: Any = None,
    out: Location | None = None,
    *,
    model: Location | Model | None = None,
    style: str | None = None,
    fov: ArrayLike | None = None,
    bright_vessels: bool | None = None,
    measurements: bool | None = None,
    probabilities: bool | None = None,
    masks: bool | None = None,
    segments: bool | None = None,
    remeasure: bool | None = None,
    readmit: bool | None = None,
    load: bool | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Any:
    """Find the vessels in one photograph, a list or stack of them, or an archive.

    Parameters
    ----------
    image : array, PIL.Image, path, list, Dask array, xarray.DataArray or DataFrame
        One photograph, (y, x) or (y, x, channel), or a list of them. A Dask or xarray stack has an axis of
        images before those. With `out`: files, folders, manifests and stores. A DataFrame is a manifest.
    out : path, optional
        Run the archive job `segment_files` into this folder. A DataFrame goes to `fabc-results` without it.
    model : str, path or Model, optional
        A model file, or the name of a shipped model. In a loop, pass what `load_model` returns.
    style : str, optional
        Draw as the observers of `drive`, `chase` or `hrf` did, to compare with published figures.
    fov : array, optional
        The field of view, which is otherwise found. A stack may have one for each image. Not with `out`.
    bright_vessels : bool, optional
        The photographs are angiograms.
    measurements : bool, optional
        Judge quality, find the arteries and veins, the disc, the fovea and the side, and measure the
        vessels. By default, only an archive job does.
    probabilities, masks, segments, remeasure, readmit, load, timeout : optional
        Only for an archive job: see `segment_files`.
    workers : int, optional
        Run on so many new processes. One photograph always runs in this thread.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    xarray.Dataset or DataFrame
        For one photograph, what `segment_image` returns. For several, its attributes are variables along
        the axis of images. A list's planes are padded to the largest, and it also has `height` and
        `width`. A stack's result is lazy, unless `workers` or `cluster` is given. An archive job returns
        its table.

    Examples
    --------
    >>> fabc_dask.segment("photographs/a.png")["mask"].shape
    (120, 128)
    >>> fabc_dask.segment(["photographs/a.png", "photographs/b.png"])["mask"].shape
    (2, 120, 128)
    >>> import dask.array as da
    >>> stack = da.stack([da.from_array(photograph)] * 100)
    >>> fabc_dask.segment(stack)["mask"][7].compute().shape  # segments only that image
    (120, 128)
    >>> len(fabc_dask.segment("photographs", "results"))
    2
    """
    shared = _given(model=model, style=style, bright_vessels=bright_vessels, measurements=measurements)
    archive = _given(
        probabilities=probabilities,
        masks=masks,
        segments=segments,
        remeasure=remeasure,
        readmit=readmit,
        load=load,
        timeout=timeout,
    )
    cluster, is_frame = choose_cluster(workers, cluster), hasattr(image, "columns")
    if out is not None or is_frame:
        from fabc_dask.jobs.segment import segment_files

        if not is_frame and hasattr(image, "__array__") and getattr(image, "ndim", 2) > 1:
            raise TypeError("`out` is for files: an array's result is returned")
        if fov is not None:
            raise TypeError(
                "`fov` is for arrays: an archive job finds each field of view, or reads its store's"
            )
        return segment_files(image, **_given(out=out), **shared, **archive, cluster=cluster)
    if archive or image is None:
        raise TypeError(f"`{next(iter(archive))}` needs `out`" if archive else "give an image, or `out`")
    if isinstance(image, Iterator) or getattr(image, "ndim", 0) == 1:  # Paths from a glob, or a column.
        image = list(image)
    if not (_is_list(image) or _is_stack(image)):
        return segment_image(image, fov=fov, **shared)

    from fabc_dask.api.many import segment_list, segment_stack

    loaded = in_style(load_model(shared.pop("model", DEFAULT_MODEL)), shared.pop("style", None))
    many = segment_list if _is_list(image) else segment_stack
    found = many(
        partial(segment_image, model=loaded, **shared), image, mask_from(fov), bool(measurements), cluster
    )
    return found.assign_attrs(method=loaded.method)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _is_list(image: Any) -> bool:
    """Nested lists of numbers are one picture."""
    return isinstance(image, list | tuple) and not any(isinstance(each, list | tuple) for each in image)


def _is_stack(image: Any) -> bool:
    """Three axes are a stack of grey images, unless the first or the last could be one image's channels."""
    if not hasattr(image, "chunks"):
        return False
    if "image" in getattr(image, "dims", ()):
        return True
    return image.ndim > 3 or (image.ndim == 3 and min(image.shape[::2]) > 4)


def segment_image(
    image: ArrayLike | Location,
    *,
    model: Location | Model = DEFAULT_MODEL,
    style: str | None = None,
    fov: ArrayLike | None = None,
    bright_vessels: bool = False,
    measurements: bool = False,
) -> xr.Dataset:
    """Segment one RGB or grey photograph, in this thread.

    Parameters
    ----------
    image : array, PIL.Image or path
        The photograph, (y, x) or (y, x, channel).
    model : str, path or Model
        A model file, or the name of a shipped model.
    style : str, optional
        Draw as the observers of `drive`, `chase` or `hrf` did.
    fov : array, optional
        The field of view, which is otherwise found.
    bright_vessels : bool
        The photograph is an angiogram.
    measurements : bool
        Judge quality, find the anatomy, and measure the vessels.

    Returns
    -------
    xarray.Dataset
        `mask`, `probability` and `fov`, each (y, x) at the photograph's own size. With `measurements`, also
        `artery_vein` (1 artery, 2 vein, 3 crossing) and `disc`, which are all 0 if they were not found.
        The attributes then hold the quality, landmarks, side and measurements, named as a table's columns.
        One that could not be found is missing.

    Examples
    --------
    >>> list(fabc_dask.segment_image(photograph))
    ['mask', 'probability', 'fov']
    >>> list(fabc_dask.segment_image(photograph, measurements=True))[3:]
    ['artery_vein', 'disc']
    """
    import xarray as xr

    if isinstance(image, str | os.PathLike):
        from fabc_dask.sources.decode.photograph import read_scaled_photograph

        photograph, pixel_size_um = read_scaled_photograph(os.fspath(image))
    else:
        photograph, pixel_size_um = photograph_from(image), None
    loaded = in_style(load_model(model), style)
    given = None if fov is None else as_mask(mask_from(fov), photograph.shape[:2])
    found = loaded.segment(photograph, given, bright_vessels=bright_vessels)
    planes = {"mask": found.mask, "probability": found.probability(), "fov": found.fov}
    attributes = {"method": loaded.method, "fov_diameter": found.fov_diameter}
    if measurements:
        findings = examine(photograph, found, pixel_size_um, bright_vessels)
        empty = {name: np.zeros(found.mask.shape, dtype) for name, dtype in ANATOMY_PLANES.items()}
        planes |= empty | findings.anatomy.planes()
        attributes |= findings.columns()
    return xr.Dataset({name: (("y", "x"), plane) for name, plane in planes.items()}, attrs=attributes)
