"""FABC's features as lazy xarray objects."""

from functools import partial

import dask
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fabc_dask.api.inputs import mask_from, photograph_from
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.masks import as_mask
from fabc_dask.methods.protocol import Method, Prepared
from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.tiles import Chunks, lazy_stack
from fabc_dask.store.dataset import read_image


def image_features(
    image: ArrayLike | xr.Dataset,
    fov: ArrayLike | None = None,
    *,
    standardise: bool = True,
    chunks: Chunks | None = None,
) -> xr.DataArray:
    """FABC's 41 features of a photograph at its own size, as a lazy (feature, y, x) array.

    Parameters
    ----------
    image : array, PIL.Image or xarray.Dataset
        A photograph, or one image of a store, such as `dataset.sel(image="01_test")`. A whole dataset
        gives (image, feature, y, x), with NaN beyond each image's own size.
    fov : array, optional
        The field of view, which is otherwise found.
    standardise : bool
        Even out lighting and contrast first.
    chunks : int or pair of int, optional
        The size of a tile. The values do not depend on it.

    Examples
    --------
    >>> fabc_dask.image_features(photograph).sel(feature="gabor").shape
    (120, 128)
    """
    method = make_method("fabc", {"standardise": standardise})
    if not isinstance(image, xr.Dataset):
        photograph = photograph_from(image)
        shape = photograph.shape[:2]
        given = None if fov is None else as_mask(mask_from(fov), shape)
        prepared = dask.delayed(_prepare_array)(method, photograph, given)
    elif fov is not None:
        raise TypeError("an image of a store has its own field of view")
    elif "image" in image.dims:
        rows = (image.isel(image=i) for i in range(image.sizes["image"]))
        stacks = [image_features(row, standardise=standardise, chunks=chunks) for row in rows]
        height, width = (max(stack.sizes[side] for stack in stacks) for side in "yx")
        padded = [
            stack.pad(y=(0, height - stack.sizes["y"]), x=(0, width - stack.sizes["x"])) for stack in stacks
        ]
        return xr.concat(padded, image["image"])
    else:
        shape = (int(image["height"]), int(image["width"]))
        prepared = dask.delayed(partial(_prepare_stored, method, image))()
    stack = lazy_stack(method, method, prepared, (1, *shape), chunks)
    return xr.DataArray(
        stack, {"feature": list(method.feature_names)}, ("feature", "y", "x"), name="features"
    )


def _prepare_array(method: Method, photograph: np.ndarray, fov: np.ndarray | None) -> Prepared:
    fov = find_fov(photograph) if fov is None else fov
    return method.prepare(photograph, fov, fov_diameter(fov))


def _prepare_stored(method: Method, image: xr.Dataset) -> Prepared:
    photograph, fov, _ = read_image(image)
    return _prepare_array(method, photograph, fov)
