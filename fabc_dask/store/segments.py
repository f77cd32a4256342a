"""The table of single vessel segments: records from each worker, joined into one file at the end."""

from collections.abc import Iterator, Sequence

import numpy as np

from fabc_dask.findings.columns import SEGMENT
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.spreadsheet import byte_order_mark, csv_part

SEGMENTS = "segments.csv"
IMAGES_AT_ONCE = 256


def _key(slot: int) -> str:
    return f"{JOB}/segments/{slot}"


def write_segments(folder: Folder, slot: int, records: np.ndarray) -> None:
    folder.write(_key(slot), records.tobytes())


def join_segments(folder: Folder, images: Sequence[tuple[str, int, float | None]]) -> None:
    """`images` are each a name, a slot, and a pixel size that replaces the file's own."""
    import pandas as pd

    def parts() -> Iterator[bytes]:
        yield byte_order_mark("".join(name for name, _, _ in images))
        yield csv_part(pd.DataFrame(columns=["source", "segment", *(SEGMENT.names or ())]), header=True)
        for start in range(0, len(images), IMAGES_AT_ONCE):
            names, slots, sizes = zip(*images[start : start + IMAGES_AT_ONCE], strict=True)
            records = [np.frombuffer(data, SEGMENT) for data in folder.read_many(list(map(_key, slots)))]
            table, counts = pd.DataFrame(np.concatenate(records)), list(map(len, records))
            microns = table["calibre_px"] * np.repeat(np.array(sizes, np.float32), counts)
            table["calibre_um"] = microns.fillna(table["calibre_um"])
            table.insert(0, "segment", np.concatenate(list(map(np.arange, counts))))
            table.insert(0, "source", pd.Index(names, dtype="string").repeat(counts))
            yield csv_part(table, header=False)

    folder.write(SEGMENTS, parts())
