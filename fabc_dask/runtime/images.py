"""Open the labelled images of stores, and read them on the workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.scoring.subjects import Roster
from fabc_dask.store.dataset import (
    AnatomyLabels,
    LabelledImage,
    has_label,
    open_dataset,
    read_anatomy,
    read_image,
)
from fabc_dask.store.folder import Location, absolute
from fabc_dask.store.models import starting_model
from fabc_dask.tuning.images import LabelledImages, OpenStore, some_names

Store = Location | xr.Dataset
ALL_SPLITS = "all"
COLUMNS = ("image", "split", "subject", "subset", "digest", "label_digest")


def open_labelled(
    stores: Store | Sequence[Store], split: str | None, *, anatomy: bool = False
) -> LabelledImages:
    """The images of `split`, or of all splits, whose vessels the first observer has labelled.

    With `anatomy`, also those that have only another label. The table has a column for each kind.
    """
    given = [stores] if isinstance(stores, str | os.PathLike | xr.Dataset) else list(stores)
    if not given:
        raise FabcError("no store was given")
    opened, tables = [], []
    for number, store in enumerate(given):
        dataset, path = open_dataset(store), None if isinstance(store, xr.Dataset) else absolute(store)
        title = "the dataset" if isinstance(store, xr.Dataset) else os.fspath(store)
        columns = {column: dataset[column].values.tolist() for column in COLUMNS}
        origin = dataset.attrs.get("origin") or min(columns["digest"], default="")
        opened.append(OpenStore(dataset, path, Roster(origin, columns["subject"], columns["digest"])))
        table = pd.DataFrame(columns).assign(
            store=number,
            place=np.arange(dataset.sizes["image"]),
            vessels=np.asarray(dataset["labelled"].values[:, :1].any(axis=1)),
            **{kind: has_label(dataset, kind) for kind in AnatomyLabels._fields},
        )
        table["labelled"] = table[["vessels", *(AnatomyLabels._fields if anatomy else ())]].any(axis=1)
        if len(given) > 1:  # Without its folder: the names go into model files, which people share.
            table["image"] = f"{PurePath(title).name}:" + table["image"]
        if split is not None and (wanted := split.lower()) != ALL_SPLITS:
            wanted = "training" if wanted == "train" else wanted
            if wanted not in (present := set(table["split"])):
                has = ", ".join(sorted(filter(None, present))) or "none"
                raise FabcError(f"{title} has no split {split!r} (its splits: {has})")
            table = table[table["split"] == wanted]
        if not table["labelled"].any():
            where = f" in the split {split!r}" if split else ""
            only = ": it has only labels of the anatomy, and this needs vessels" * bool(table["disc"].any())
            raise FabcError(f"{title} has no labelled image{where}{only}")
        tables.append(table)
    table = pd.concat(tables).set_index("image")
    unlabelled = list(table.index[~table["labelled"]])
    notes = [f"Left out for lack of a label: {len(unlabelled)} ({some_names(unlabelled)})."]
    return LabelledImages(
        opened, table[table["labelled"]], unlabelled, notes if unlabelled else [], starting_model
    )


def unread(images: LabelledImages, position: int) -> xr.Dataset:
    store, place = (images.table[column].to_numpy()[position] for column in ("store", "place"))
    return images.stores[store].dataset.isel(image=place)


@contextmanager
def reading(image: xr.Dataset) -> Iterator[LabelledImage]:
    """Read an image, and name it if it cannot be used."""
    try:
        yield read_image(image)
    except ImageError as error:
        raise FabcError(f"{image['image'].item()}: {error}") from None


def on_image(
    function: Callable[..., Any], images: LabelledImages, position: int, *, anatomy: bool = False
) -> Callable[..., Any]:
    """A task that calls `function` with a photograph, its field of view and labels, and its arguments.

    The labels are the observers' vessels, or with `anatomy` the types and the disc.
    """
    return partial(_read_and_call, function, unread(images, position), anatomy)


def _read_and_call(function: Callable[..., Any], image: xr.Dataset, anatomy: bool, *args: Any) -> Any:
    with reading(image) as (photograph, fov, labels):
        return function(photograph, fov, read_anatomy(image) if anatomy else labels, *args)
