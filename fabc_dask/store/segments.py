"""The table of single vessel segments: a file from the worker for each image, joined at the end."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import batched, chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fabc_dask.findings.columns import SEGMENT
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.migrations import SEGMENT_OF_FORMAT_1
from fabc_dask.store.spreadsheet import byte_order_mark, csv_part

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from fabc_dask.findings.measurements import Measurements

CSV, PARQUET = "segments.csv", "segments.parquet"
IMAGES_AT_ONCE = 128


class Image(NamedTuple):
    name: str
    key: str  # Of its file.
    pixel_size_um: float | None  # It replaces the one that the file was made with. NaN gives no microns.


def key(slot: int) -> str:
    return f"{JOB}/segments/{slot}"


def segment_bytes(measurements: Measurements) -> bytes:
    file = io.BytesIO()
    for array in measurements.segments, np.diff(measurements.offsets), measurements.centrelines:
        np.save(file, array)
    return file.getvalue()


def are_whole(folder: Folder, slot: int, checksum: int | None) -> bool:
    """A file of format 1 has no `checksum`."""
    data = folder.read(key(slot))
    if data is None or checksum is not None:
        return data is not None and checksum == zlib.crc32(data)
    return len(data) % SEGMENT_OF_FORMAT_1.itemsize == 0


def join_segments(folder: Folder, images: Iterable[Image], is_ascii: bool, *, of_format_1: bool) -> None:
    """Write the CSV file, and the same with centrelines in Parquet. Format 1 has none."""
    import pyarrow as pa
    import pyarrow.parquet

    with ExitStack() as stack:
        csv, parquet = stack.enter_context(folder.writing(CSV)), None
        csv.write(byte_order_mark(is_ascii))
        for number, (some, files) in enumerate(_in_pieces(folder, images)):
            if of_format_1:
                records = [np.frombuffer(file.read(), SEGMENT_OF_FORMAT_1) for file in files]
                csv.write(csv_part(_table(some, records, SEGMENT_OF_FORMAT_1), header=not number))
                continue
            table = _table(some, [np.load(file) for file in files], SEGMENT)
            csv.write(csv_part(table, header=not number))
            whole = _with_centrelines(pa.Table.from_pandas(table, preserve_index=False), files)
            if parquet is None:
                file = stack.enter_context(folder.writing(PARQUET))
                parquet = stack.enter_context(pyarrow.parquet.ParquetWriter(file, whole.schema))
            parquet.write_table(whole)


def _in_pieces(folder: Folder, images: Iterable[Image]) -> Iterator[tuple[Sequence[Image], list[io.BytesIO]]]:
    """At least one piece."""
    pieces = batched(images, IMAGES_AT_ONCE, strict=False)
    for some in chain([next(pieces, ())], pieces):
        yield some, list(map(io.BytesIO, folder.read_many([image.key for image in some]) if some else ()))


def _table(images: Sequence[Image], records: list[np.ndarray], dtype: np.dtype) -> pd.DataFrame:
    import pandas as pd

    table, counts = pd.DataFrame(np.concatenate([np.zeros(0, dtype), *records])), list(map(len, records))
    sizes = [image.pixel_size_um for image in images]
    microns = table["calibre_px"] * np.repeat(np.array(sizes, np.float32), counts)
    given = np.repeat(np.array([size is not None for size in sizes], bool), counts)
    table["calibre_um"] = microns.where(given, table["calibre_um"])
    table.insert(0, "segment", np.concatenate([np.arange(count) for count in (0, *counts)]))
    table.insert(0, "source", pd.Index([image.name for image in images], dtype="string").repeat(counts))
    return table.astype({"type": "string"} if "type" in table else {})


def _with_centrelines(table: pa.Table, files: list[io.BytesIO]) -> pa.Table:
    """The `files` have been read up to the end of their records."""
    import pyarrow as pa

    offsets = np.concatenate([[0], *map(np.load, files)]).cumsum().astype(np.int32)
    points = np.concatenate([np.zeros((0, 2), np.float32), *map(np.load, files)])
    for name, values in zip(("centreline_x", "centreline_y"), points.T, strict=True):
        table = table.append_column(name, pa.ListArray.from_arrays(offsets, np.ascontiguousarray(values)))
    return table
