"""The Zarr layout that data sets and results share.

Pixels lie in arrays whose first axis is the image, padded to the largest image. No file is shared between
images, so workers need no locks, and need not know how large the array will be: Zarr encodes each file in
memory, and it is put in its place whole. The metadata is written when the job ends.

Zarr is imported late, since it takes a quarter of a second that the first screen of a review can spare.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.store.folder import Folder

if TYPE_CHECKING:
    import pandas as pd
    import zarr
    from zarr.core.buffer import Buffer
    from zarr.storage import MemoryStore

FORMAT_VERSION = 1
MAX_SIDE = 16_384
CHUNK_SIDE = 1024
ROWS_PER_CHUNK = 16_384
FEW_ROWS = 1024  # A chunk is encoded whole, so a table this short gets a smaller one.

# For each kind of column: its type in Zarr, and what stands for a missing value.
_STORED_AS: dict[str, tuple[str, Any]] = {"i": ("int32", 0), "f": ("float64", np.nan), "b": ("bool", False)}


@dataclass(frozen=True)
class Pixels:
    """One array of pixels. `dims`, `chunks` and `shards` leave out the image axis."""

    key: str
    dims: tuple[str, ...]
    dtype: str
    chunks: tuple[int, ...]
    shards: tuple[int, ...]
    fill_value: float = 0
    separator: Any = "."  # With "/", each image's files get a folder of their own.

    def declare(self, store: MemoryStore, name: str, index: str, shape: tuple[int, ...]) -> zarr.Array:
        import zarr
        from zarr.codecs import ZstdCodec

        return zarr.create_array(
            store,
            name=name,
            shape=shape,
            dtype=self.dtype,
            chunks=(1, *self.chunks),
            shards=(1, *self.shards),
            fill_value=self.fill_value,
            dimension_names=(index, *self.dims),
            chunk_key_encoding={"name": "default", "separator": self.separator},
            compressors=ZstdCodec(level=1, checksum=True),
        )

    def file(self, *position: int) -> str:
        """The key of the file at a position in the grid of files. Axes left out are at 0."""
        position += (0,) * (1 + len(self.dims) - len(position))
        return f"{self.key}/" + self.separator.join(["c", *map(str, position)])

    def write(self, folder: Folder, data: np.ndarray, *position: int) -> None:
        """Replace one file, of which `data` is the top left corner."""
        if max(data.shape) > MAX_SIDE:
            raise ImageError(f"a side of {max(data.shape)} px is past the limit of {MAX_SIDE} px")
        files: dict[str, Buffer] = {}
        self._scratch(files)[_corner(data.shape)] = data
        if files:
            folder.write(self.file(*position), files.popitem()[1].to_bytes())
        else:  # Zarr stores nothing for a file that is all fill.
            folder.remove(self.file(*position))

    def read(self, folder: Folder, shape: tuple[int, ...], *position: int) -> np.ndarray:
        """The top left corner of one file."""
        if (pixels := self.salvage(folder, shape, *position)) is None:
            raise FabcError(f"{folder / self.file(*position)} is missing or damaged: run its job again")
        return pixels

    def salvage(self, folder: Folder, shape: tuple[int, ...], *position: int) -> np.ndarray | None:
        """The same, or None if the file is missing or does not decode."""
        from zarr.core.buffer import default_buffer_prototype

        if not (data := folder.read(self.file(*position))):
            return None
        key = self.file(0).removeprefix(f"{self.key}/")
        scratch = self._scratch({key: default_buffer_prototype().buffer.from_bytes(data)})
        try:
            return np.asarray(scratch[_corner(shape)])
        except ValueError, RuntimeError:
            return None

    def _scratch(self, files: dict[str, Buffer]) -> zarr.Array:
        import zarr
        from zarr.storage import MemoryStore, StorePath

        return zarr.Array(zarr.AsyncArray(_one_file_metadata(self), StorePath(MemoryStore(files))))


def _corner(shape: tuple[int, ...]) -> Any:
    return (0, *map(slice, shape))


@cache
def _one_file_metadata(pixels: Pixels) -> Any:
    from zarr.storage import MemoryStore

    return pixels.declare(MemoryStore(), "scratch", "image", (1, *pixels.shards)).metadata


def plane(key: str) -> Pixels:
    """An array of one boolean plane an image."""
    return Pixels(key, ("y", "x"), "bool", (CHUNK_SIDE,) * 2, (MAX_SIDE,) * 2)


class GroupWriter:
    """Writes a group to `prefix`: its variables a piece at a time, and then its metadata."""

    def __init__(
        self,
        folder: Folder,
        index: str,
        count: int,
        kind: str,
        attributes: Mapping[str, Any],
        prefix: str = "",
    ) -> None:
        import zarr
        from zarr.storage import MemoryStore

        self._folder, self._index, self._count, self._prefix = folder, index, count, prefix
        self._files: dict[str, Buffer] = {}
        self._store = MemoryStore(self._files)
        self._taken = {"", "y", "x", "zarr.json"}
        self._arrays: dict[str, zarr.Array] = {}
        self._row = 0
        stamp = {"fabc_format": kind, "fabc_format_version": FORMAT_VERSION}
        zarr.create_group(self._store, attributes={**stamp, **attributes})

    def add_pixels(self, pixels: Pixels, shape: tuple[int, ...]) -> None:
        name = self._free_name(pixels.key.removeprefix(self._prefix))
        pixels.declare(self._store, name, self._index, (self._count, *shape))

    def add(self, name: str, values: np.ndarray, dims: tuple[str, ...]) -> None:
        """Write a variable, or, if it runs along the images, its part in the coming `add_piece`."""
        import zarr

        along_images = dims[0] == self._index
        if name not in self._arrays:
            count = self._count if along_images else len(values)
            rows = ROWS_PER_CHUNK if count > FEW_ROWS else min(FEW_ROWS, ROWS_PER_CHUNK)
            self._arrays[name] = zarr.create_array(
                self._store,
                name=self._free_name(name),
                shape=(count, *values.shape[1:]),
                dtype=str if values.dtype.kind in "OU" else values.dtype,
                chunks=(rows, *(max(1, side) for side in values.shape[1:])),
                dimension_names=dims,
                chunk_key_encoding={"name": "default", "separator": "."},
                config={"write_empty_chunks": True},  # They must replace those of an earlier run.
            )
        start = self._row if along_images else 0
        self._arrays[name][start : start + len(values)] = values

    def add_piece(self, table: pd.DataFrame) -> None:
        """Write the next rows of each column. Only the last piece may be less than a chunk."""
        for name, column in table.items():
            dtype, missing = _STORED_AS.get(column.dtype.kind, ("object", ""))
            self.add(str(name), column.to_numpy(dtype=dtype, na_value=missing), (self._index,))
        self._row += len(table)
        self._flush([key for key in self._files if not key.endswith("zarr.json")])

    def finish(self) -> set[str]:
        """Write the metadata, last of all the group's own, which readers go by. Return the members' names."""
        import zarr

        for array in self._arrays.values():  # A table that has shrunk leaves no cell behind.
            path = self._prefix + array.path
            for name in self._folder.names(path):
                if name.startswith("c.") and int(name.split(".")[1]) * ROWS_PER_CHUNK >= array.shape[0]:
                    self._folder.remove(f"{path}/{name}")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(self._store)
        members = {key.partition("/")[0] for key in self._files}
        self._flush([key for key in self._files if key != "zarr.json"])
        self._flush(["zarr.json"])
        return members

    def _flush(self, keys: list[str]) -> None:
        self._folder.write_many({self._prefix + key: self._files.pop(key).to_bytes() for key in keys})

    def _free_name(self, wanted: str) -> str:
        """Users' column names become folder names, also where letter case is not told apart."""
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^[._]|[. ]$', "-", wanted[:60])
        while name.lower() in self._taken:
            name += "-"
        self._taken.add(name.lower())
        return name
