"""The inputs of a segmentation job as rows, whether they are files or the images of a store."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.sources.decode.photograph import read_scaled_photograph
from fabc_dask.sources.listing.inputs import PassedOver, Source, list_inputs
from fabc_dask.store import files
from fabc_dask.store.dataset import FOV, INGESTED, PHOTOGRAPH, is_store, pixel_digest, read_attributes
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row


class Input(NamedTuple):
    photograph: np.ndarray
    fov: np.ndarray | None  # From a store.
    pixel_size_um: float | None  # From the file itself.


def list_rows(inputs: Sequence[str], out: Folder, passed_over: list[tuple[str, str]]) -> Iterator[Row]:
    """Yield a row for each image, and add everything else to `passed_over`."""
    stores = [url for url in inputs if files.describe(url).kind == "folder" and is_store(Folder(url))]
    others = [url for url in inputs if url not in stores]
    for found in list_inputs(others, exclude=[out.url]) if others else ():
        if isinstance(found, PassedOver):
            passed_over.append(found)
            continue
        yield source_row(found)
    for url in sorted(stores):
        yield from _store_rows(Folder(url), f"{files.base_name(url)}/" if len(inputs) > 1 else "")


def source_row(source: Source) -> Row:
    url, parts = files.printable(source.url), {"photograph": source.url}
    row = Row(name=source.name, url=url, stamp=source.stamp, columns=dict(source.columns), parts=parts)
    return {**row, "error": source.error} if source.error else row


def _store_rows(store: Folder, prefix: str) -> Iterator[Row]:
    read_attributes(store)
    for image in Ledger(store, INGESTED):
        url, columns = files.printable(store / image["name"]), image["columns"]
        row = Row(name=prefix + image["name"], url=url, stamp="", columns=columns)
        if values := image.get("values"):
            row["stamp"] = f"{values['digest']} {values['label_digest']}"
            shape = (values["height"], values["width"])
            row["parts"] = {"store": store.url, "slot": image["slot"], "shape": shape}
        else:
            row["error"] = f"it was not ingested: {image.get('error', 'the job has not finished')}"
        yield row


def read_row(row: Row) -> Input:
    parts = row["parts"]
    if "store" not in parts:
        photograph, pixel_size_um = read_scaled_photograph(parts["photograph"])
        return Input(photograph, None, pixel_size_um)
    store, shape, slot = Folder(parts["store"]), parts["shape"], parts["slot"]
    return Input(PHOTOGRAPH.read(store, shape, slot), FOV.read(store, shape, slot), None)


class Originals:
    """Reads again the photographs that finished rows were made from."""

    def __init__(self) -> None:
        self._rows_of = cache(lambda store: {row["url"]: row for row in _store_rows(Folder(store), "")})

    def read(self, row: Row) -> Input:
        url, listed = row["url"], None
        if files.describe(url).kind != "file":
            store = next((above for above in files.ancestry(url) if is_store(Folder(above))), None)
            listed = store and self._rows_of(store).get(url)
        found = read_row(listed if listed and "parts" in listed else {**row, "parts": {"photograph": url}})
        if pixel_digest(found.photograph) != row["values"]["digest"]:
            raise ImageError(f"{url} has changed since it was segmented: run `fabc segment` again")
        return found
