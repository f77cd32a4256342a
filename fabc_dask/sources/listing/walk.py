"""A folder's image files, in sorted order, with an account of everything else in it."""

import os
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from fabc_dask.sources.decode import formats
from fabc_dask.store import files
from fabc_dask.store.files import Item, ancestry, identity

_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")
_BATCH = 1024
_CONCURRENT_REQUESTS = 32


class Source(NamedTuple):
    """One row of a job. `stamp` changes when the file does. With an `error`, there is nothing to read."""

    name: str
    url: str
    stamp: str
    columns: Mapping[str, str]
    error: str = ""


class PassedOver(NamedTuple):
    """Something among the inputs that is no photograph, and gets no row."""

    name: str
    reason: str


class _File(NamedTuple):
    name: str
    url: str
    item: Item


def walk(root: str, *, prefix: str = "", exclude: Collection[str] = ()) -> Iterator[Source | PassedOver]:
    """Yield what is under `root`, named by `prefix` and relative path. `exclude` holds `identity` values."""
    found = _traverse(root, prefix, exclude)
    if not files.is_remote(root):
        for each in found:
            if isinstance(each, _File):
                yield classify(each.name, each.url, files.describe_local(each.url, each.item.name))
            else:
                yield each
        return
    # Each file without an extension costs a request for its first bytes, so those run side by side.
    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
        while batch := list(islice(found, _BATCH)):
            unknown = [each for each in batch if isinstance(each, _File) and _by_name(each.item.name) is None]
            sniffed = dict(zip(unknown, pool.map(lambda file: classify(*file), unknown), strict=True))
            for each in batch:
                yield (sniffed.get(each) or classify(*each)) if isinstance(each, _File) else each


def _traverse(root: str, prefix: str, exclude: Collection[str]) -> Iterator[_File | Source | PassedOver]:
    list_folder = files.tree_lister(root)
    followed = {identity(root)}

    def visit(url: str, real: str, path: str) -> Iterator[_File | Source | PassedOver]:
        try:
            items = list_folder(url)
        except OSError as error:
            if url == root:
                raise
            yield Source(path[:-1], url, "", {}, f"the folder cannot be listed: {files.file_fault(error)}")
            return
        if path and (reason := _not_an_archive(items)):
            yield PassedOver(path[:-1], reason)
            return
        # Folders sort as their contents' paths do. Popping frees a large folder's entries along the way.
        items.sort(key=lambda item: item.name + "/" if "folder" in item.kind else item.name, reverse=True)
        start = None if files.is_remote(url) else os.path.join(url, "")
        while items:
            item = items.pop()
            name = path + files.printable(item.name)
            child = start + item.name if start else files.join(url, item.name)
            if "folder" not in item.kind:
                yield _File(name, child, item)
                continue
            is_link = item.kind == "linked folder"
            target = identity(child) if is_link else files.join(real, item.name)
            if target in exclude or (is_link and not set(exclude).isdisjoint(ancestry(target))):
                yield PassedOver(name, "the output folder")
            elif formats.is_system_name(item.name):
                yield PassedOver(name, "a system folder")
            elif is_link and (not followed.isdisjoint(ancestry(target)) or target in ancestry(real)):
                yield PassedOver(name, "a link to a folder that is read under another name")
            elif target in followed:
                yield PassedOver(name, "a folder that is read under another name")
            else:
                if is_link:
                    followed.add(target)
                yield from visit(child, target, name + "/")

    return visit(root, identity(root), prefix)


def classify(name: str, url: str, item: Item) -> Source | PassedOver:
    """Decide whether one file is a photograph, by its name if that tells and else by its first bytes."""
    if formats.is_system_name(item.name):
        return PassedOver(name, "a system file")
    if item.kind == "special":
        return PassedOver(name, "not a regular file")
    is_image = _by_name(item.name)
    if is_image is None and item.kind == "file":
        try:
            head = b"" if item.stamp.startswith("0:") else files.read_bytes(url, formats.HEAD_BYTES)
        except OSError as error:
            return Source(name, url, item.stamp, {}, files.file_fault(error))
        is_image = formats.sniff(head) not in (None, "gzip")
    if is_image is False:
        return PassedOver(name, "not an image")
    return Source(name, url, item.stamp, {}, item.error)


def _by_name(name: str) -> bool | None:
    is_image = formats.is_image_name(name)
    return True if is_image is None and formats.is_dicom_name(name) else is_image


def _not_an_archive(items: list[Item]) -> str:
    for item in items:
        if item.name == "results.zarr":
            return "the output of an earlier job"
        if item.name in _ZARR_METADATA:
            return "a Zarr store"
    return ""
