"""Write a store of labelled photographs: each image from a worker, and the index from the records."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.store.arrays import FORMAT_VERSION, GroupWriter
from fabc_dask.store.dataset import FOV, LABEL, PHOTOGRAPH, LabelledImage, pixel_digest
from fabc_dask.store.features import erase_features, index_features
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger

if TYPE_CHECKING:
    import pandas as pd

DTYPES = {
    "height": "Int32",
    "width": "Int32",
    "fov_diameter": "float64",
    "labels": "Int32",
    "digest": "string",
    "label_digest": "string",
    "observers": "string",
}
DESCRIPTIONS = ("split", "subject", "subset")
STORE_SETTINGS = {"output": "dataset", "format": FORMAT_VERSION}


def write_image(folder: Folder, slot: int, image: LabelledImage) -> dict[str, Any]:
    """Put an image in its slot, and return what the index holds about it."""
    erase_features(folder, slot)
    PHOTOGRAPH.write(folder, image.photograph, slot)
    FOV.write(folder, image.fov, slot)
    labels = {observer: label for observer, label in enumerate(image.labels) if label is not None}
    for observer, label in labels.items():
        LABEL.write(folder, label[None], slot, observer)
    for earlier in set(folder.names(f"{LABEL.key}/c/{slot}")) - set(map(str, labels)):
        folder.remove(f"{LABEL.key}/c/{slot}/{earlier}")
    return {
        "height": image.fov.shape[0],
        "width": image.fov.shape[1],
        "labels": len(labels),
        "observers": " ".join(map(str, labels)),
        "digest": pixel_digest(image.photograph),
        "label_digest": pixel_digest(image.fov, *image.labels[: max(labels, default=-1) + 1]),
    }


def erase_image(folder: Folder, slot: int) -> None:
    for key in (PHOTOGRAPH.file(slot), FOV.file(slot), f"{LABEL.key}/c/{slot}"):
        folder.remove(key)
    erase_features(folder, slot)


def write_index(images: Ledger) -> pd.DataFrame:
    """Write the metadata and the per-image variables. Return them as a table."""
    table = images.table("image", DTYPES)
    for name in DESCRIPTIONS:
        table[name] = table.get(name, "")
    observers = [list(map(int, text.split())) for text in table.pop("observers")]
    labelled = np.zeros((len(table), 1 + max(map(max, filter(None, observers)), default=0)), bool)
    for slot, present in enumerate(observers):
        labelled[slot, present] = True
    count, frame = len(table), tuple(int(table[side].fillna(0).max()) for side in ("height", "width"))

    group = GroupWriter("image", "dataset", {"records": images.records})
    group.add_pixels(PHOTOGRAPH, (count, *frame, 3))
    group.add_pixels(FOV, (count, *frame))
    group.add_pixels(LABEL, (*labelled.shape, *frame))
    group.add("labelled", labelled, ("image", "observer"))
    index_features(group, images, frame)
    group.add_table(table.drop(columns="labels"))
    group.write(images.folder)
    return table
