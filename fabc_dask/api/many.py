"""Segment a stack of images or a list of them with Dask, one task an image."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import dask
import numpy as np
import xarray as xr

from fabc_dask.api.planes import planes_of
from fabc_dask.errors import ImageError
from fabc_dask.findings.columns import LANDMARKS, MEASURED, QUALITY, TEXT
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.store.urls import absolute, is_remote, printable

SegmentOne = Callable[..., xr.Dataset]  # Takes an image, and `fov`.
CHANNEL_NAMES = ("channel", "c", "band", "rgb")


def segment_stack(
    one: SegmentOne, stack: Any, fov: Any, measurements: bool, cluster: Cluster | None
) -> xr.Dataset:
    """Lazily, unless there is a `cluster` to compute it on."""
    images, (y, x, *channel) = _named(stack)
    leading = [name for name in images.dims if name not in (y, x, *channel)]
    arrays = [images]
    if fov is not None:
        arrays.append(
            fov if isinstance(fov, xr.DataArray) else xr.DataArray(fov, dims=[*leading, y, x][-fov.ndim :])
        )
    planes, blanks = planes_of(measurements), _blanks(measurements)
    outputs = xr.apply_ufunc(
        partial(_as_tuple, one, list(planes), blanks),
        *(each.chunk({name: 1 if name in leading else -1 for name in each.dims}) for each in arrays),
        input_core_dims=[[y, x, *channel], [y, x]][: len(arrays)],
        output_core_dims=[[y, x]] * len(planes) + [[]] * len(blanks),
        output_dtypes=[*planes.values(), *(object if blank == "" else float for blank in blanks.values())],
        vectorize=True,
        dask="parallelized",
        keep_attrs=False,
    )
    lazy = xr.Dataset(dict(zip([*planes, *blanks], outputs, strict=True)))
    if cluster is None:
        return lazy
    with connect(cluster):
        return lazy.compute()


def segment_list(
    one: SegmentOne, images: Sequence[Any], fov: Any, measurements: bool, cluster: Cluster | None
) -> xr.Dataset:
    """At once, since the files' sizes are not known until they are read."""
    if not images:
        raise ImageError("the list of images is empty")
    is_path = [isinstance(image, str | os.PathLike) for image in images]
    task = dask.delayed(partial(one, fov=fov))
    inputs = [absolute(image) if named else image for image, named in zip(images, is_path, strict=True)]
    with nullcontext() if cluster is None else connect(cluster):
        found = dask.compute(*map(task, inputs))
    height, width = np.transpose([each["mask"].shape for each in found])
    variables: dict[str, Any] = {"height": ("image", height), "width": ("image", width)}
    for name, dtype in planes_of(measurements).items():
        padded = np.zeros((len(found), height.max(), width.max()), dtype)
        for plane, each in zip(padded, found, strict=True):
            plane[: each.sizes["y"], : each.sizes["x"]] = each[name]
        variables[name] = (("image", "y", "x"), padded)
    for name, blank in _blanks(measurements).items():
        variables[name] = ("image", [each.attrs.get(name, blank) for each in found])
    if all(is_path):
        variables["image"] = [printable(text) if is_remote(text) else text for text in map(os.fspath, images)]
    return xr.Dataset(variables)


def _named(stack: Any) -> tuple[xr.DataArray, Sequence[Any]]:
    """The stack with names for its axes, and those of one image: rows, columns and perhaps channels."""
    if not isinstance(stack, xr.DataArray):
        stack = xr.DataArray(stack, dims=("image", "y", "x", "channel")[: stack.ndim])
    if {"y", "x"} <= set(stack.dims):
        named = [name for name in stack.dims if name in CHANNEL_NAMES]
        return stack, ["y", "x", *(named or stack.dims[stack.dims.index("x") + 1 :][:1])]
    return stack, stack.dims[-3:] if stack.shape[-1] <= 4 else stack.dims[-2:]


def _blanks(measurements: bool) -> dict[str, Any]:
    """Each value that an image has, and what stands for it where it could not be measured."""
    columns = QUALITY + LANDMARKS + MEASURED if measurements else ()
    return {"fov_diameter": np.nan} | {
        column.name: "" if column.dtype == TEXT else np.nan for column in columns
    }


def _as_tuple(
    one: SegmentOne,
    planes: list[str],
    blanks: dict[str, Any],
    image: np.ndarray,
    fov: np.ndarray | None = None,
) -> tuple[Any, ...]:
    found = one(image, fov=fov)
    return (*(found[name].values for name in planes), *(found.attrs.get(*pair) for pair in blanks.items()))
