"""FABC's features in a store of photographs, at each photograph's own size or at FABC's working scale."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from fabc_dask.features.names import FEATURE_NAMES
from fabc_dask.store.arrays import GroupWriter, Pixels
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import combined_stamp
from fabc_dask.store.ledger import Row
from fabc_dask.store.table import Table

if TYPE_CHECKING:
    from fabc_dask.methods.protocol import Method

# One file holds a tile of this side.
TILE_SIDE = 512


@dataclass(frozen=True)
class StoredFeatures:
    """The variable `name`, and `has_NAME` for each image.

    With a `fov_diameter`, the features are of the window around the field of view, brought to that
    diameter. Without, they are of the whole frame. Among an image's values, `name` is a stamp of their
    files, and the names of `axes` are their size.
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

    def place(self, slot: int) -> str:
        return f"{self.name}/c/{slot}"

    def stamp(self, folder: Folder, slot: int) -> str:
        return combined_stamp(stamp for _, stamp in sorted(folder.stamps(self.place(slot))))

    def are_whole(self, folder: Folder, row: Row) -> bool:
        """Whether every tile is there and decodes."""
        shape = [row["values"][axis] for axis in self.axes]
        tiles = product(*(range(-(-side // TILE_SIDE)) for side in shape))
        whole = self.pixels.shards
        return all(self.pixels.salvage(folder, whole, row["slot"], 0, *at) is not None for at in tiles)


OWN_SIZE = StoredFeatures("features", ("y", "x"), None)
WORKING_SCALE = StoredFeatures("working_features", ("working_y", "working_x"), 540)
STORED_FEATURES = (OWN_SIZE, WORKING_SCALE)


def declare_features(group: GroupWriter, table: Table, frame: tuple[int, ...]) -> list[StoredFeatures]:
    """Add to a store's index whichever features it has ever had. `frame` holds every photograph."""
    kinds = [kind for kind in STORED_FEATURES if table.ledger.folder.exists(kind.name)]
    for kind in kinds:
        shape = frame if kind is OWN_SIZE else table.largest(*kind.axes)
        group.add_pixels(kind.pixels, (len(FEATURE_NAMES), *shape))
    if kinds:
        group.add("feature", np.array(FEATURE_NAMES), ("feature",))
    return kinds
