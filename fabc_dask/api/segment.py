"""One call that segments an array, or hands files on to the archive job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from fabc_dask.findings.examine import examine
from fabc_dask.imaging.masks import as_mask
from fabc_dask.imaging.pixels import as_photograph
from fabc_dask.methods.model import Model
from fabc_dask.store.folder import Location
from fabc_dask.store.models import DEFAULT_MODEL, load_model

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike


@overload
def segment(image: Location | Sequence[Location], out: Location, **options: Any) -> pd.DataFrame: ...
@overload
def segment(image: np.ndarray | xr.DataArray | Location, out: None = None, **options: Any) -> xr.Dataset: ...
def segment(image: Any, out: Location | None = None, **options: Any) -> pd.DataFrame | xr.Dataset:
    """Find the vessels: `segment_image` for an array or one file, and with `out`, `segment_files`."""
    if out is not None:
        from fabc_dask.jobs.segment import segment_files

        if hasattr(image, "__array__") and getattr(image, "ndim", 2) > 1:
            raise TypeError("`out` is for files: an array's result is returned")
        return segment_files(image, out, **options)
    return segment_image(image, **options)


def segment_image(
    image: ArrayLike | Location,
    *,
    model: Location | Model = DEFAULT_MODEL,
    fov: ArrayLike | None = None,
    bright_vessels: bool = False,
    measurements: bool = False,
) -> xr.Dataset:
    """Segment one RGB or grey photograph, in this thread.

    Returns `mask`, `probability` and `fov`, each (y, x) at the photograph's own size. Without `fov`, the
    field of view is found. `bright_vessels` is for angiograms. With `measurements`, the attributes hold
    the quality and each measurement that could be made.
    """
    import xarray as xr

    if isinstance(image, str | os.PathLike):
        from fabc_dask.sources.decode.photograph import read_scaled_photograph

        photograph, pixel_size_um = read_scaled_photograph(os.fspath(image))
    else:
        photograph, pixel_size_um = as_photograph(image), None
    loaded = load_model(model)
    given = None if fov is None else as_mask(fov, photograph.shape[:2])
    found = loaded.segment(photograph, given, bright_vessels=bright_vessels)
    planes = {"mask": found.mask, "probability": found.probability(), "fov": found.fov}
    attributes = {"method": loaded.method, "fov_diameter": found.fov_diameter}
    if measurements:
        attributes |= examine(photograph, found, pixel_size_um, bright_vessels).columns()
    return xr.Dataset({name: (("y", "x"), plane) for name, plane in planes.items()}, attrs=attributes)
