"""Choose the labelled images that a job works on."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.store.dataset import open_dataset, read_image
from fabc_dask.store.folder import Location, absolute

Store = Location | xr.Dataset
ALL_SPLITS = "all"
COLUMNS = ("split", "subject", "subset", "digest", "label_digest")


@dataclass(frozen=True, eq=False)
class Selection:
    """Images of one or more stores. `table` has a row for each, by name, and says where it is."""

    datasets: Sequence[xr.Dataset]
    paths: Sequence[str]
    table: pd.DataFrame
    unlabelled: list[str]

    def __len__(self) -> int:
        return len(self.table)

    def image(self, position: int) -> xr.Dataset:
        """One image, still unread."""
        store, place = (self.table[column].iat[position] for column in ("store", "place"))
        return self.datasets[store].isel(image=place)

    def where(self, keep: pd.Series) -> Selection:
        return Selection(self.datasets, self.paths, self.table[keep], self.unlabelled)

    def notes(self) -> list[str]:
        if not self.unlabelled:
            return []
        names = ", ".join(self.unlabelled[:5]) + (", ..." if len(self.unlabelled) > 5 else "")
        return [f"Left out for lack of a label: {len(self.unlabelled)} ({names})."]


def on_image(function: Callable[..., Any], selection: Selection, position: int) -> Callable[..., Any]:
    """A task that reads an image, and calls `function` with the `LabelledImage` and the task's arguments."""
    return partial(_read_and_call, function, selection.image(position))


def _read_and_call(function: Callable[..., Any], image: xr.Dataset, *args: Any) -> Any:
    try:
        return function(read_image(image), *args)
    except ImageError as error:
        raise FabcError(f"{image['image'].item()}: {error}") from None


def select_labelled(stores: Store | Sequence[Store], split: str | None) -> Selection:
    """The images of `split`, or of all splits, that the first observer has labelled."""
    given = [stores] if isinstance(stores, str | os.PathLike | xr.Dataset) else list(stores)
    if not given:
        raise FabcError("no store was given")
    datasets = [open_dataset(store) for store in given]
    paths = [absolute(store) for store in given if not isinstance(store, xr.Dataset)]
    titles = ["the dataset" if isinstance(store, xr.Dataset) else os.fspath(store) for store in given]
    tables = []
    for number, (dataset, title) in enumerate(zip(datasets, titles, strict=True)):
        table = pd.DataFrame({column: dataset[column].values.tolist() for column in ("image", *COLUMNS)})
        table = table.assign(
            store=number,
            place=np.arange(len(table)),
            labelled=np.asarray(dataset["labelled"].values[:, :1].any(axis=1)),
        )
        if len(given) > 1:  # Without its folder: the names go into model files, which people share.
            table["image"] = f"{os.path.basename(title.rstrip('/'))}:" + table["image"]
        if split is not None and (wanted := split.lower()) != ALL_SPLITS:
            wanted = "training" if wanted == "train" else wanted
            if wanted not in (present := set(table["split"])):
                has = ", ".join(sorted(filter(None, present))) or "none"
                raise FabcError(f"{title} has no split {split!r} (its splits: {has})")
            table = table[table["split"] == wanted]
        if not table["labelled"].any():
            raise FabcError(f"{title} has no labelled image" + (f" in the split {split!r}" if split else ""))
        tables.append(table)
    table = pd.concat(tables).set_index("image")
    return Selection(datasets, paths, table[table["labelled"]], list(table.index[~table["labelled"]]))
