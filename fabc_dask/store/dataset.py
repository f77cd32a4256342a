"""The store of labelled photographs: its variables, and how it is read."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.store.arrays import CHUNK_SIDE, FORMAT_VERSION, MAX_SIDE, Pixels, plane
from fabc_dask.store.folder import Folder, Location
from fabc_dask.store.journal import Journal, decode
from fabc_dask.store.migrations import upgrade_row
from fabc_dask.store.settings import INGESTED, is_store

if TYPE_CHECKING:
    import xarray as xr

PHOTOGRAPH = Pixels(
    "photograph", ("y", "x", "channel"), "uint8", (CHUNK_SIDE, CHUNK_SIDE, 3), (MAX_SIDE, MAX_SIDE, 3)
)
FOV = plane("fov")
LABEL = Pixels(
    "label", ("observer", "y", "x"), "bool", (1, CHUNK_SIDE, CHUNK_SIDE), (1, MAX_SIDE, MAX_SIDE), 0, "/"
)
ARTERY_VEIN, DISC = replace(plane("artery_vein"), dtype="uint8"), plane("disc")
# In the order of `AnatomyLabels`. A store has such a variable only if one of its images has that label.
ANATOMY = (ARTERY_VEIN, DISC)


class AnatomyLabels(NamedTuple):
    artery_vein: np.ndarray | None = None  # 1 artery, 2 vein, 3 crossing.
    disc: np.ndarray | None = None


class LabelledImage(NamedTuple):
    photograph: np.ndarray
    fov: np.ndarray
    labels: list[np.ndarray | None]  # One for each observer of the store.


def pixel_digest(*arrays: np.ndarray | None) -> str:
    """Recognise decoded pixels by their shape and values, whatever file they came from."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"none" if array is None else str(array.shape).encode())
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def read_attributes(folder: Folder) -> dict[str, Any]:
    """The attributes of a finished store that this version can read."""
    attributes = (folder.read_json("zarr.json") or {}).get("attributes", {})
    if attributes.get("fabc_format") != "dataset":
        if is_store(folder):
            raise FabcError(f"{folder.url} is unfinished: run the same `fabc ingest` or `fabc remove` again")
        if not folder.exists(""):
            raise FabcError(f"{folder.url} does not exist")
        raise FabcError(f"{folder.url} is not a store of photographs: make one with `fabc ingest`")
    if (version := attributes["fabc_format_version"]) > FORMAT_VERSION:
        raise FabcError(f"{folder.url} has format {version}, newer than {FORMAT_VERSION}: upgrade fabc-dask")
    return attributes


def open_dataset(store: Location | xr.Dataset) -> xr.Dataset:
    """Open a store's completely written images. Pixels are read when they are indexed, without Dask.

    Parameters
    ----------
    store : path or xarray.Dataset
        The store, or a selection from one that is open.

    Examples
    --------
    >>> fabc_dask.open_dataset("eyes.zarr").sizes["image"]
    8
    """
    import xarray as xr

    if isinstance(store, xr.Dataset):
        if missing := [name for name in ("photograph", "fov", "label", "height") if name not in store]:
            raise FabcError(f"the dataset is not a store of photographs: it has no {missing[0]}")
        return store.isel(image=store["status"].values == "ok") if "status" in store else store

    folder = Folder.at(store)
    published = read_attributes(folder)["records"]
    dataset = xr.open_zarr(folder.url, chunks=None, zarr_format=3, consolidated=True)
    for variable in dataset.variables.values():
        if variable.ndim < 3:
            variable.load()
    # Any part of the dataset keeps this, by which a model knows its subjects there.
    dataset.attrs["origin"] = next(filter(None, dataset["digest"].values), "")
    # An ingest that is running, or was killed, may have changed pixels since the index was written.
    later = {
        row.get("name"): row for row in map(decode, Journal(folder, INGESTED, upgrade_row).lines(published))
    }
    shown = zip(*(dataset[name].values for name in ("image", "digest", "label_digest")), strict=True)
    unsettled = {name for name, *digests in shown if name in later and digests != _digests(later[name])}
    unsettled.update(dataset["image"].values[dataset["status"].values == "pending"])
    if unsettled:
        message = "%s: %d images are left out, because `fabc ingest` has not finished"
        logging.getLogger("fabc_dask").warning(message, folder.url, len(unsettled))
    keep = (dataset["status"].values == "ok") & ~dataset.indexes["image"].isin(unsettled)
    return dataset if keep.all() else dataset.isel(image=keep)


def _digests(row: dict[str, Any]) -> list[str]:
    return [row.get("values", {}).get(name, "") for name in ("digest", "label_digest")]


def has_label(dataset: xr.Dataset, kind: str) -> np.ndarray:
    """Whether each image, or the one image, has the label `artery_vein` or `disc`."""
    return dataset[f"has_{kind}"].values if kind in dataset else np.zeros(dataset["height"].shape, bool)


def read_image(image: xr.Dataset) -> LabelledImage:
    """Read `dataset.isel(image=i)` at its own size, in the calling thread."""
    observers = enumerate(image["labelled"].values)
    labels = [_read(image, "label", observer=i) if has else None for i, has in observers]
    return LabelledImage(_read(image, "photograph"), _read(image, "fov"), labels)


def read_anatomy(image: xr.Dataset) -> AnatomyLabels:
    """Read the labels of the types and of the disc, likewise."""
    return AnatomyLabels(
        *(_read(image, kind) if has_label(image, kind) else None for kind in AnatomyLabels._fields)
    )


def _read(image: xr.Dataset, name: str, **position: int) -> np.ndarray:
    crop = {"y": slice(int(image["height"])), "x": slice(int(image["width"]))}
    return image.variables[name].isel({**crop, **position}).compute(scheduler="synchronous").values
