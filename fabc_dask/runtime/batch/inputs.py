"""The inputs of a job as rows, whether they are files or the images of a store."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.decode.photograph import read_scaled_photograph
from fabc_dask.sources.listing.inputs import PassedOver, Source, expand_inputs, list_inputs
from fabc_dask.store import files, urls
from fabc_dask.store.dataset import FOV, PHOTOGRAPH, pixel_digest, read_attributes
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.settings import INGESTED, is_store


class Input(NamedTuple):
    photograph: np.ndarray
    fov: np.ndarray | None  # From a store.
    pixel_size_um: float | None  # From the file itself.


def list_rows(inputs: Sequence[Any], out: Folder) -> Iterator[Row | PassedOver]:
    """Yield a row for each image of files, folders, manifests and stores, and a line for all else."""
    items = expand_inputs(each for each in inputs if isinstance(each, str))
    stores = [url for url, item in items.items() if item.kind == "folder" and is_store(Folder(url))]
    others = [each for each in inputs if not isinstance(each, str)] + [
        url for url in items if url not in stores
    ]
    for found in list_inputs(others, exclude=[out.url]) if others else ():
        yield found if isinstance(found, PassedOver) else source_row(found)
    for url in stores:
        prefix = f"{urls.base_name(url)}/" if len(stores) + len(others) > 1 else ""
        store = _open_store(url)
        yield from (_stored_row(store, image, prefix) for image in store.select("slot >= 0"))


def source_row(source: Source) -> Row:
    parts = {"photograph": source.url}
    row = Row(
        name=source.name, url=source.identity, stamp=source.stamp, columns=dict(source.columns), parts=parts
    )
    if source.origin:
        row["origin"] = source.origin
    if source.error:
        row["error"] = source.error
    return row


def _open_store(url: str) -> Ledger:
    store = Folder(url if urls.is_remote(url) else os.path.realpath(url))
    read_attributes(store)
    return Ledger(store, INGESTED)


def _stored_row(store: Ledger, image: Row, prefix: str = "") -> Row:
    origin = urls.identity(store.folder.url) if store.folder.is_remote else urls.printable(store.folder.url)
    url = urls.join(origin, image["name"])
    row = Row(name=prefix + image["name"], url=url, stamp="", columns=image["columns"], origin=origin)
    if image["status"] == "ok":
        values = image["values"]
        row["stamp"] = f"{values['digest']} {values['label_digest']}"
        shape = (values["height"], values["width"])
        row["parts"] = {"store": store.folder.url, "slot": image["slot"], "shape": shape}
    else:
        row["error"] = f"it was not ingested: {image.get('error', 'the job has not finished')}"
    return row


def read_row(row: Row) -> Input:
    parts = row["parts"]
    if "store" not in parts:
        photograph, pixel_size_um = read_scaled_photograph(parts["photograph"])
        return Input(photograph, None, pixel_size_um)
    store, shape, slot = Folder(parts["store"]), parts["shape"], parts["slot"]
    return Input(PHOTOGRAPH.read(store, shape, slot), FOV.read(store, shape, slot), None)


def is_gone(row: Row) -> bool:
    """Whether a row's file is surely no longer where it was. A web server is never asked."""
    with suppress(FabcError):
        if not row["url"].startswith(urls.WEB):
            return files.describe(row["url"]).error == files.MISSING and not _store_above(row["url"])
    return False


def is_same_file(row: Row, source: Row) -> bool:
    """Whether the two addresses, whose stamps are equal, lead to one file. Hard links count as copies."""
    with suppress(OSError, ValueError):
        return _has_one_name(source) and os.path.samefile(row["url"], source["url"])
    return False


def is_renamed(row: Row, source: Row) -> bool:
    """Whether `source` is the row's own file, untouched, on a disk, and no longer at the row's address."""
    return row["stamp"] == source["stamp"] and _has_one_name(source) and not is_same_file(row, source)


def moved_folder(old: str, new: str) -> tuple[str, str]:
    """The highest folder that may have moved, in its new place and its old."""
    while urls.base_name(old) == urls.base_name(new) != "" and urls.parent(new) != new:
        old, new = urls.parent(old), urls.parent(new)
    return new, old


def is_copied_along(row: Row, source: Row, out: Folder) -> bool:
    """Whether `source` came here from the row's file, in a copy of a folder that holds the output too."""
    new, old = moved_folder(row["url"], source["url"])
    here = urls.identity(out.url)
    with suppress(FabcError):
        return (
            new != source["url"] and new in urls.ancestry(here) and Folder(old + here[len(new) :]).exists(JOB)
        )
    return False


def _has_one_name(source: Row) -> bool:
    with suppress(OSError, ValueError):
        return os.stat(source["url"]).st_nlink == 1
    return False


def _store_above(url: str) -> str | None:
    return next((above for above in urls.ancestry(urls.parent(url)) if _is_store(above)), None)


def _is_store(url: str) -> bool:
    with suppress(FabcError):  # The folders above an archive need not be readable.
        return is_store(Folder(url))
    return False


class Originals:
    """Finds again the photographs that rows were made from."""

    def __init__(self) -> None:
        self._store, self._lock = cache(_open_store), Lock()

    def locate(self, row: Row) -> Row | None:
        """The row as a listing would give it now, or None if its photograph is not there."""
        url = row["url"]
        with suppress(FabcError):
            if (item := files.describe(url)).kind == "file":
                return source_row(Source(row["name"], url, item.stamp, {}, item.error, url))
            if store := _store_above(url):
                with self._lock:
                    image = self._store(store).get(url[len(store) + 1 :].replace(os.sep, "/"))
                    return image and _stored_row(self._store(store), image)
        return None

    def read(self, row: Row) -> Input:
        url, listed = row["url"], self.locate(row)
        found = read_row(listed if listed and "parts" in listed else {**row, "parts": {"photograph": url}})
        if pixel_digest(found.photograph) != row["values"]["digest"]:
            raise ImageError(f"{url} has changed since it was segmented: run `fabc segment` again")
        return found
