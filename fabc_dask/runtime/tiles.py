"""Feature stacks as lazy xarray objects, over `map_overlap`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.array.overlap import ensure_minimum_chunksize
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from fabc_dask.imaging.fov import find_fov
from fabc_dask.imaging.masks import as_mask
from fabc_dask.imaging.pixels import as_photograph
from fabc_dask.methods.protocol import Floats, Method, Prepared
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.tiles import mirror, tile_features, tile_sides
from fabc_dask.store.dataset import read_image

Chunks = int | tuple[int | Sequence[int], int | Sequence[int]]


def image_features(
    image: ArrayLike | xr.Dataset,
    fov: ArrayLike | None = None,
    *,
    standardise: bool = True,
    chunks: Chunks | None = None,
) -> xr.DataArray:
    """FABC's 41 features of a photograph at its own size, as a lazy (feature, y, x) array.

    `image` is an array, or one image of a store, such as `dataset.sel(image="01_test")`. A whole dataset
    gives (image, feature, y, x), with NaN beyond each image's own size. `standardise=False` leaves lighting
    and contrast as they are. The values do not depend on `chunks`.
    """
    method = make_method("fabc", {"standardise": standardise})
    if not isinstance(image, xr.Dataset):
        photograph = as_photograph(image)
        shape = photograph.shape[:2]
        given = None if fov is None else as_mask(fov, shape)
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
    return lazy_stack(method, method, prepared, (1, *shape), chunks)


def _prepare_array(method: Method, photograph: np.ndarray, fov: np.ndarray | None) -> Prepared:
    return method.prepare(photograph, find_fov(photograph) if fov is None else fov, 0)


def _prepare_stored(method: Method, image: xr.Dataset) -> Prepared:
    photograph, fov, _ = read_image(image)
    return method.prepare(photograph, fov, 0)


def lazy_stack(
    method: Method, on_workers: Any, prepared: Delayed, shape: tuple[int, ...], chunks: Chunks | None = None
) -> xr.DataArray:
    """The features of `prepared`, whose planes have `shape`. `on_workers` is `method`, or a future of it."""
    wanted = (
        [tile_sides(side, method.stride) for side in shape[1:]]
        if chunks is None
        else da.core.normalize_chunks(chunks, shape[1:])
    )
    # No tile may be narrower than the halo that its neighbour takes from it.
    sides = [ensure_minimum_chunksize(min(method.halo, sum(axis)), axis) for axis in wanted]
    planes = da.from_delayed(prepared.planes, shape, np.float32).rechunk((-1, *sides))
    stack = da.map_overlap(
        _tile_features,
        planes,
        depth=(0, *(method.halo * (len(axis) > 1) for axis in sides)),
        boundary="none",
        trim=False,
        allow_rechunk=False,
        chunks=((len(method.feature_names),), *sides),
        meta=np.empty((0, 0, 0), np.float32),
        method=on_workers,
        constants=prepared.constants,
        tiles=tuple(map(len, sides)),
    )
    return xr.DataArray(
        stack, {"feature": list(method.feature_names)}, ("feature", "y", "x"), name="features"
    )


def _tile_features(
    tile: Floats,
    method: Method,
    constants: tuple[float, ...],
    tiles: tuple[int, int],
    block_id: tuple[int, ...],
) -> Floats:
    rows, columns = (
        (method.halo * (at == 0), method.halo * (at == count - 1))
        for at, count in zip(block_id[1:], tiles, strict=True)
    )
    return tile_features(method, mirror(tile, rows, columns), constants)
