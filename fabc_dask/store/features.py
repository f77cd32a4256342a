"""FABC's features in a store of photographs, at each photograph's own size or at FABC's working scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fabc_dask.features.names import FEATURE_NAMES
from fabc_dask.store.arrays import GroupWriter, Pixels
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row

if TYPE_CHECKING:
    from fabc_dask.methods.protocol import Method

# One file holds a tile of this side.
TILE_SIDE = 512


@dataclass(frozen=True)
class StoredFeatures:
    """The variable `name`, and `has_NAME` for each image. Its records are of the kind `name` too.

    With a `fov_diameter`, the features are of the window around the field of view, brought to that
    diameter. Without, they are of the whole frame.
    """

    name: str
    axes: tuple[str, str]
    fov_diameter: float | None

    @property
    def pixels(self) -> Pixels:
        chunks, shards = ((len(FEATURE_NAMES), side, side) for side in (128, TILE_SIDE))
        return Pixels(self.name, ("feature", *self.axes), "float32", chunks, shards, np.nan, "/")

    def fit(self, method: Method) -> bool:
        """Whether these are the features that `method` trains on, or include them."""
        parameters = dict(method.parameters)
        same_scale = parameters["fov_diameter"] == self.fov_diameter
        return method.name == "fabc" and same_scale and parameters["standardise"]

    def erase(self, folder: Folder, slot: int) -> None:
        folder.remove(f"{self.name}/c/{slot}")


OWN_SIZE = StoredFeatures("features", ("y", "x"), None)
WORKING_SCALE = StoredFeatures("working_features", ("working_y", "working_x"), 540)
STORED_FEATURES = (OWN_SIZE, WORKING_SCALE)


def erase_features(folder: Folder, slot: int) -> None:
    for kind in STORED_FEATURES:
        kind.erase(folder, slot)


def features_stamp(image: Row) -> str:
    """Changes each time that an image is written, which also removes its features."""
    return f"{image.get('lease')} {image['status']}"


def index_features(group: GroupWriter, images: Ledger, frame: tuple[int, ...]) -> None:
    """Add to a store's index whichever features have been asked for. `frame` holds every photograph."""
    asked = {kind: rows for kind in STORED_FEATURES if len(rows := Ledger(images.folder, kind.name))}
    for kind, rows in asked.items():
        done = {row["name"]: row for row in rows if row["status"] == "ok"}
        stamps = {name: row["stamp"] for name, row in done.items()}
        current = [stamps.get(image["name"]) == features_stamp(image) for image in images]
        shapes = [frame] if kind is OWN_SIZE else [(1, 1), *(row["values"]["shape"] for row in done.values())]
        group.add_pixels(kind.pixels, (len(images), len(FEATURE_NAMES), *np.max(shapes, axis=0).tolist()))
        group.add(f"has_{kind.name}", np.array(current), ("image",))
    if asked:
        group.add("feature", np.array(FEATURE_NAMES), ("feature",))
