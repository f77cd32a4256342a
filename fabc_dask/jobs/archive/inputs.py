"""The inputs of a segmentation job as rows, whether they are files or the images of a store."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fabc_dask.sources import files
from fabc_dask.sources.decode import read_photograph
from fabc_dask.sources.listing import PassedOver, list_inputs
from fabc_dask.store.dataset import FOV, INGESTED, PHOTOGRAPH, is_store, read_attributes
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row


def list_rows(inputs: Sequence[str], out: Folder, passed_over: list[tuple[str, str]]) -> Iterator[Row]:
    """Yield a row for each image, and add everything else to `passed_over`."""
    stores = [url for url in inputs if files.describe(url).kind == "folder" and is_store(Folder(url))]
    others = [url for url in inputs if url not in stores]
    for found in list_inputs(others, exclude=[out.url]) if others else ():
        if isinstance(found, PassedOver):
            passed_over.append(found)
            continue
        url, parts = files.printable(found.url), {"photograph": found.url}
        row = Row(name=found.name, url=url, stamp=found.stamp, columns=dict(found.columns), parts=parts)
        yield {**row, "error": found.error} if found.error else row
    for url in sorted(stores):
        yield from _store_rows(Folder(url), f"{files.base_name(url)}/" if len(inputs) > 1 else "")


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


def read_row(row: Row) -> tuple[np.ndarray, np.ndarray | None]:
    """The photograph, and its field of view if it comes from a store."""
    parts = row["parts"]
    if "store" not in parts:
        return read_photograph(parts["photograph"]), None
    store, shape, slot = Folder(parts["store"]), parts["shape"], parts["slot"]
    return PHOTOGRAPH.read(store, shape, slot), FOV.read(store, shape, slot)
