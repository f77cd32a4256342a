"""A folder's image files, in sorted order, with an account of everything else in it."""

import os
import sqlite3
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from fabc_dask.errors import ImageError
from fabc_dask.sources.decode import formats
from fabc_dask.store import files
from fabc_dask.store.files import Item
from fabc_dask.store.urls import ancestry, identity, is_remote, join, printable

CONCURRENT_REQUESTS = 16
SORTED_IN_MEMORY = 100_000

_REMOTE_BATCH = 5000
# A subfolder that holds one of these names holds no photographs.
_MARKERS = {"results.zarr": "the output of an earlier job"} | dict.fromkeys(
    ("zarr.json", ".zgroup", ".zarray"), "a Zarr store"
)


class Source(NamedTuple):
    """One row of a job. `stamp` changes when the file does. With an `error`, there is nothing to read."""

    name: str
    url: str
    stamp: str
    columns: Mapping[str, str]
    error: str = ""
    identity: str = ""  # One printable spelling for the file, however it was reached.
    origin: str = ""  # The identity of the manifest that named it.


class PassedOver(NamedTuple):
    """Something among the inputs that is no photograph, and gets no row."""

    name: str
    reason: str


Found = Source | PassedOver


def walk(root: str, *, prefix: str = "", exclude: Collection[str] = ()) -> Iterator[Found]:
    """Yield what is under `root`, named by `prefix` and relative path. `exclude` holds `identity` values.

    Raises ImageError if `root` itself cannot be listed.
    """
    return (_walk_remote if is_remote(root) else _walk_disk)(root, prefix, set(exclude))


def classify(name: str, url: str, item: Item, real: str) -> Found:
    """Decide whether one file is a photograph, by its name if that tells and else by its first bytes."""
    base = name.rpartition("/")[2]
    if formats.is_system_name(base):
        return PassedOver(name, "a system file")
    if item.kind == "special":
        return PassedOver(name, "not a regular file")
    is_image = _by_name(base)
    if is_image is None and item.kind == "file":
        is_empty = item.stamp.startswith("0:") and item.stamp != "0:"
        try:
            head = b"" if is_empty else files.read_bytes(url, formats.HEAD_BYTES)
        except ImageError as error:
            return Source(name, url, item.stamp, {}, str(error), real)
        is_image = formats.sniff(head) not in (None, "gzip")
    if is_image is False:
        return PassedOver(name, "not an image")
    return Source(name, url, item.stamp, {}, item.error, real)


def inspect_file(path: str, real: str) -> tuple[Item, str]:
    """Return what is at a local path, and its identity, which is `real` unless the file is a link."""
    try:
        if not stat.S_ISLNK((status := os.lstat(path)).st_mode):
            return files.local_item(status), real
    except OSError, ValueError:
        return files.describe(path), real
    return files.describe(path), identity(path)


def _by_name(name: str) -> bool | None:
    is_image = formats.is_image_name(name)
    return True if is_image is None and formats.is_dicom_name(name) else is_image


def _marked(holds: Callable[[str], bool]) -> str:
    return next((reason for marker, reason in _MARKERS.items() if holds(marker)), "")


def _walk_disk(root: str, prefix: str, exclude: set[str]) -> Iterator[Found]:
    followed = {identity(root)}

    def visit(url: str, real: str, path: str) -> Iterator[Found]:
        start, real_start = os.path.join(url, ""), os.path.join(real, "")
        try:
            names, reason = _sorted_names(url)
        except OSError as error:
            if not isinstance(verdict := files.blame(url, error), ImageError) or url == root:
                raise verdict from None
            yield Source(path[:-1], url, "", {}, f"the folder cannot be listed: {verdict}", real)
            return
        if reason and url != root:
            yield PassedOver(path[:-1], reason)
            return
        for entry in names:
            shown = printable(entry)
            if not entry.endswith("/"):
                yield classify(path + shown, start + entry, *inspect_file(start + entry, real_start + shown))
                continue
            name, child = path + shown[:-1], start + entry[:-1]
            is_link = os.path.islink(child)
            target = identity(child) if is_link else real_start + shown[:-1]
            if target in exclude or (is_link and not exclude.isdisjoint(ancestry(target))):
                yield PassedOver(name, "the output folder")
            elif formats.is_system_name(entry[:-1]):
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


def _sorted_names(folder: str) -> tuple[Iterable[str], str]:
    """Return a folder's names, and the reason why it holds no photographs, if there is one.

    A subfolder's name ends in "/", so that it sorts as its contents' paths do.
    """
    with os.scandir(folder) as entries:
        names = (
            entry.name + "/"
            if (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
            else entry.name
            for entry in entries
        )
        first = set(islice(names, SORTED_IN_MEMORY))
        if len(first) < SORTED_IN_MEMORY:
            return sorted(first), _marked(lambda marker: marker in first or marker + "/" in first)
        database = sqlite3.connect("", check_same_thread=False)  # on disk, and gone when it is closed
        database.execute("CREATE TABLE names (name BLOB)")
        encoded = (name.encode(errors="surrogatepass") for name in chain(first, names))
        while batch := list(islice(encoded, 500)):  # a statement for each name takes three times as long
            database.execute("INSERT INTO names VALUES " + ",".join(["(?)"] * len(batch)), batch)

    def in_order() -> Iterator[str]:
        with closing(database):
            for (name,) in database.execute("SELECT name FROM names ORDER BY name"):
                yield name.decode(errors="surrogatepass")

    return in_order(), _marked(lambda marker: os.path.lexists(os.path.join(folder, marker)))


def _walk_remote(root: str, prefix: str, exclude: set[str]) -> Iterator[Found]:
    start, _, end = identity(join(root, "\0")).partition("\0")
    listing, skipped = files.files_below(root), None

    def found(key: str, item: Item) -> Found:
        key = key.removesuffix("/")
        return classify(prefix + printable(key), join(root, key), item, start + printable(key) + end)

    # Each file without an extension costs a request for its first bytes, so those run side by side.
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        open_folders: dict[str, str] = {}
        while batch := list(islice(listing, _REMOTE_BATCH)):
            barred = _barred_folders(
                root, [key for key, _ in batch], lambda key: start + key + end in exclude, open_folders
            )
            unknown = [each for each in batch if _by_name(each[0].rpartition("/")[2]) is None]
            sniffed = {each[0]: pool.submit(found, *each) for each in unknown if not barred(each[0])}
            for key, item in batch:
                if not (bar := barred(key)):
                    yield sniffed[key].result() if key in sniffed else found(key, item)
                elif bar != skipped:
                    skipped = bar
                    yield PassedOver(prefix + printable(bar.name), bar.reason)


def _barred_folders(
    root: str, keys: list[str], is_excluded: Callable[[str], bool], decided: dict[str, str]
) -> Callable[[str], PassedOver | None]:
    """Return a function that gives the outermost folder above one of `keys` that must not be entered.

    A folder that runs on into the next batch is asked about, and the answer is kept in `decided`.
    """
    marked = {
        key[:position]: reason
        for marker, reason in reversed(_MARKERS.items())
        for key in keys
        if (position := f"{key}/".find(f"/{marker}/")) >= 0
    }

    @cache
    def barred(folder: str) -> PassedOver | None:
        above, slash, name = folder.rpartition("/")
        if slash and (outer := barred(above)):
            return outer
        if is_excluded(folder):
            return PassedOver(folder, "the output folder")
        if formats.is_system_name(name):
            return PassedOver(folder, "a system folder")
        if folder not in decided and len(keys) == _REMOTE_BATCH and keys[-1].startswith(f"{folder}/"):
            inside = join(root, folder)
            decided[folder] = _marked(lambda marker: files.describe(join(inside, marker)).kind != "broken")
        reason = decided.get(folder) or marked.get(folder)
        return PassedOver(folder, reason) if reason else None

    return lambda key: barred(key.rpartition("/")[0]) if "/" in key else None
