"""The files that a manifest names, as sources."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.listing.manifest import BLOCK_ROWS, Manifest, Row
from fabc_dask.sources.listing.walk import CONCURRENT_REQUESTS, Found, PassedOver, Source, inspect_file
from fabc_dask.store import files
from fabc_dask.store.files import Item
from fabc_dask.store.urls import S3, ancestry, base_name, identity, is_remote, printable, query_mark

_BATCH = 2000
_KEYS_LISTED_PER_FILE = 100  # A few files in a large bucket are cheaper to ask for one by one.
_MISSING_FROM_A_MOUNT = 3  # A patient's folder may be empty because the pictures of both eyes were deleted.


def manifest_sources(manifest: Manifest, prefix: str) -> Iterator[Found]:
    """Yield a source for each row. Each block of rows is in the order of its names.

    Raises FabcError if two rows contradict each other, or if the archive that they name is not there.
    """
    image = manifest.image_column
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:  # on disk, and gone when closed
        seen.execute("CREATE TABLE rows (file TEXT PRIMARY KEY, cells INT, line INT) WITHOUT ROWID")
        is_first = True
        while block := sorted(islice(manifest.rows, BLOCK_ROWS), key=lambda row: row[1][image]):
            for line, cells in block:
                if not cells[image]:
                    yield PassedOver(f"{base_name(manifest.name)}, row {line}", "names no image")
            block = [row for row in block if row[1][image]]
            if is_first and block:
                _check_any_folder(manifest, block)
                is_first = False
            for start in range(0, len(block), _BATCH):
                rows = block[start : start + _BATCH]
                sources = _sources(manifest, rows, prefix)
                _check_mounts(manifest, sources)
                yield from _without_repeats(manifest, [line for line, _ in rows], sources, seen)


def describer(urls: Iterable[str]) -> Callable[[str], Item]:
    """Return a `describe` that has asked for the remote ones at once: on S3, through a listing."""
    wanted = {url for url in urls if is_remote(url)}
    buckets, known = defaultdict(list), {}
    for url in wanted:
        if url.startswith(S3) and url.count("/") > 2:
            buckets[url.split("/", 3)[2], url[:4]].append(url)
    for group in buckets.values():
        first, last = min(group), max(group)
        start = next(above + "/" for above in ancestry(first) if last.startswith(above + "/"))
        with suppress(ImageError):  # the right to read need not include the right to list
            listing = files.s3_objects(start, after=first[len(start) : -1])
            for key, item in islice(listing, len(group) * _KEYS_LISTED_PER_FILE):
                if start + key in wanted:
                    known[start + key] = item
                if start + key >= last:
                    break
    if unknown := wanted - known.keys():
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            known |= zip(unknown, pool.map(files.describe, unknown), strict=True)
    return lambda url: known.get(url) or files.describe(url)


def _sources(manifest: Manifest, rows: Sequence[Row], prefix: str) -> list[Source]:
    @lru_cache(maxsize=256)
    def real_folder(folder: str) -> str:
        """The identity of a folder, ready for a name to follow, at one system call for each new folder."""
        above, name = os.path.split(folder)
        if name in ("", ".", "..") or os.path.islink(folder):
            return os.path.join(identity(folder), "")
        return real_folder(above) + printable(name) + os.sep

    image = manifest.image_column
    others = [(index, column) for index, column in enumerate(manifest.columns) if index != image]
    urls = [manifest.locate(cells[image]) for _, cells in rows]
    describe, origin, sources = describer(urls), manifest.origin, []
    for url, (_, cells) in zip(urls, rows, strict=True):
        name = prefix + printable(cells[image])
        if is_remote(url):
            name, item, real = name + query_mark(url), describe(url), identity(url)
        else:
            folder, base = os.path.split(url)
            item, real = inspect_file(url, real_folder(folder) + printable(base))
        error = item.error if item.kind in ("file", "broken") else "not a regular file"
        columns = {column: cells[index].replace("\xa0", " ") for index, column in others}
        sources.append(Source(name, url, item.stamp, columns, error, real, origin))
    return sources


def _without_repeats(
    manifest: Manifest, lines: list[int], sources: list[Source], seen: sqlite3.Connection
) -> Iterable[Found]:
    entries = [
        (source.identity, hash(tuple(source.columns.values())), line)
        for line, source in zip(lines, sources, strict=True)
    ]
    if seen.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)", entries).rowcount == len(entries):
        return sources
    found: list[Found] = []
    for source, (file, cells, line) in zip(sources, entries, strict=True):
        first_cells, first = seen.execute("SELECT cells, line FROM rows WHERE file = ?", (file,)).fetchone()
        if first_cells != cells:
            raise FabcError(
                f"{manifest.name}: rows {min(first, line)} and {max(first, line)} both name {source.name}, "
                "and their other cells differ"
            )
        repeat = PassedOver(f"{base_name(manifest.name)}, row {line}", f"repeats row {first}")
        found.append(source if first == line else repeat)
    return found


def _check_any_folder(manifest: Manifest, rows: Sequence[Row]) -> None:
    folders = (files.parent(manifest.locate(cells[manifest.image_column])) for _, cells in rows)
    if all(map(files.is_vacant, folders)):
        folder = files.parent(manifest.locate(rows[0][1][manifest.image_column]))
        raise FabcError(
            f"{manifest.name}: the folders that it names, such as {printable(folder)}, are all missing or "
            "empty. Is the archive mounted?"
        )


def _check_mounts(manifest: Manifest, sources: Sequence[Source]) -> None:
    """A mount point with nothing mounted is an empty folder, or a link that leads nowhere."""
    missing = (source for source in sources if source.error.endswith(files.MISSING))
    nearest = Counter(
        next(filter(os.path.lexists, ancestry(os.path.dirname(source.url))), "")
        for source in missing
        if not is_remote(source.url)
    )
    for folder, count in nearest.items():
        if count >= _MISSING_FROM_A_MOUNT and files.is_vacant(folder):
            raise FabcError(
                f"{manifest.name} names files in {printable(folder)}, which holds nothing. Is the archive "
                "mounted? If they are gone for good, remove that folder or their rows"
            )
