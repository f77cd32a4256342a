"""The inputs of a segmentation job, as one stream of uniquely named sources."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from fabc_dask.errors import FabcError
from fabc_dask.sources.decode import formats
from fabc_dask.sources.listing.manifest import is_manifest, read_manifest
from fabc_dask.sources.listing.walk import PassedOver, Source, classify, walk
from fabc_dask.store import files
from fabc_dask.store.files import ancestry, identity

__all__ = ["PassedOver", "Source", "list_inputs"]


def list_inputs(inputs: Sequence[str], *, exclude: Sequence[str] = ()) -> Iterator[Source | PassedOver]:
    """Yield the photographs of files, folders and manifests, each input's in the order of their names.

    A source is named by its path inside its folder, or as its manifest gives it. With several inputs, the
    name starts with as much of the end of the input's own path as tells it from the others. The folders in
    `exclude` are not entered. A missing input raises FabcError before anything is yielded.
    """
    excluded = {identity(url) for url in exclude}
    items = {url: files.describe(url) for url in sorted(map(files.absolute, inputs))}
    for url, item in items.items():
        if item.kind == "broken":
            raise FabcError(f"{files.printable(url)}: {item.error}")
    folders = {url for url, item in items.items() if item.kind == "folder"}
    if len(items) == 1 and folders and identity(*folders) in excluded:
        raise FabcError(f"{files.printable(*folders)} is both input and output: choose another output folder")
    for url, label in _labels(items, folders).items():
        prefix = f"{label}/" if len(items) > 1 else ""
        if url not in folders and is_manifest(url):
            yield from _manifest_sources(url, prefix)
        elif url not in folders:
            item = items[url]
            yield classify(label, url, item) if prefix else Source(label, url, item.stamp, {}, item.error)
        elif identity(url) in excluded:
            yield PassedOver(label, "the output folder")
        elif prefix and formats.is_system_name(items[url].name):
            yield PassedOver(label, "a system folder")
        else:
            try:
                yield from walk(url, prefix=prefix, exclude=excluded)
            except PermissionError as error:
                cause = f"the folder cannot be listed: {files.file_fault(error)}"
                if not prefix:
                    raise FabcError(f"{files.printable(url)}: {cause}") from None
                yield Source(label, url, "", {}, cause)


def _labels(urls: Collection[str], folders: Collection[str]) -> dict[str, str]:
    """Name each input by the shortest end of its path that neither equals nor starts another's."""
    for url in urls:
        outer = next((above for above in ancestry(files.parent(url)) if above in folders), url)
        if outer != url and not is_manifest(url):
            raise FabcError(
                f"{files.printable(url)} is inside {files.printable(outer)}: give only one of them as input"
            )
    paths = {url: tuple(files.parts(url)) for url in urls}
    labels = {url: path[-1:] for url, path in paths.items()}
    while True:
        counts = Counter(labels.values())
        starts = {label[:length] for label in counts for length in range(len(label))}
        clashing = [url for url, label in labels.items() if counts[label] > 1 or label in starts]
        if not clashing:
            return {url: files.printable("/".join(label)) for url, label in labels.items()}
        longer = {url: paths[url][-len(labels[url]) - 1 :] for url in clashing if labels[url] != paths[url]}
        if not longer:
            named = " and ".join(map(files.printable, clashing[:2]))
            raise FabcError(f"the names under {named} could collide with other inputs': use a job for each")
        labels |= longer


def _manifest_sources(url: str, prefix: str) -> Iterator[Source | PassedOver]:
    manifest = read_manifest(url)
    image, rows = manifest.image_column, manifest.rows
    others = [(index, column) for index, column in enumerate(manifest.columns) if index != image]
    order = sorted(range(len(rows)), key=lambda number: rows[number][image])
    repeats = set()
    for first, second in pairwise(order):
        if rows[first][image] and rows[first][image] == rows[second][image]:
            if rows[first] != rows[second]:
                raise FabcError(
                    f"{files.printable(url)}: rows {manifest.lines[first]} and {manifest.lines[second]} both "
                    f"name {rows[first][image]}, and their other cells differ"
                )
            repeats.add(second)
    describe = files.describer(manifest.locate(row[image]) for row in rows if row[image])
    for number in order:
        row = rows[number]
        if not row[image] or number in repeats:
            reason = f"repeats {row[image]}" if row[image] else "names no image"
            yield PassedOver(f"{files.printable(files.base_name(url))}, row {manifest.lines[number]}", reason)
            continue
        location = manifest.locate(row[image])
        item = describe(location)
        error = item.error if item.kind in ("file", "broken") else "not a regular file"
        columns = {column: row[index].replace("\xa0", " ") for index, column in others}
        yield Source(prefix + files.printable(row[image]), location, item.stamp, columns, error)
