"""The table of single vessel segments: records from each worker, joined into one file at the end."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from fabc_dask.findings.columns import SEGMENT
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.spreadsheet import byte_order_mark, csv_part

SEGMENTS = "segments.csv"
IMAGES_AT_ONCE = 256


def key(slot: int) -> str:
    return f"{JOB}/segments/{slot}"


def write_segments(folder: Folder, slot: int, records: np.ndarray) -> int:
    """Return the file's checksum."""
    folder.write(key(slot), data := records.tobytes())
    return zlib.crc32(data)


def are_whole(folder: Folder, slot: int, checksum: int | None) -> bool:
    data = folder.read(key(slot))
    return data is not None and len(data) % SEGMENT.itemsize == 0 and checksum in (None, zlib.crc32(data))


def join_segments(folder: Folder, images: Iterable[tuple[str, Any, float | None]], is_ascii: bool) -> None:
    """`images` are each a name, a slot, and a pixel size that replaces the file's own."""
    import pandas as pd

    def parts(images: Iterator[tuple[str, int, float | None]]) -> Iterator[bytes]:
        yield byte_order_mark(is_ascii)
        yield csv_part(pd.DataFrame(columns=["source", "segment", *(SEGMENT.names or ())]), header=True)
        while some := list(islice(images, IMAGES_AT_ONCE)):
            names, slots, sizes = zip(*some, strict=True)
            records = [np.frombuffer(data, SEGMENT) for data in folder.read_many(list(map(key, slots)))]
            table, counts = pd.DataFrame(np.concatenate(records)), list(map(len, records))
            microns = table["calibre_px"] * np.repeat(np.array(sizes, np.float32), counts)
            table["calibre_um"] = microns.fillna(table["calibre_um"])
            table.insert(0, "segment", np.concatenate(list(map(np.arange, counts))))
            table.insert(0, "source", pd.Index(names, dtype="string").repeat(counts))
            yield csv_part(table, header=False)

    folder.write(SEGMENTS, parts(iter(images)))
