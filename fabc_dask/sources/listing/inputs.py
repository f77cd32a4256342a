"""The inputs of a segmentation job, as one stream of sources."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.decode import formats
from fabc_dask.sources.listing.manifest import frame_manifest, is_manifest, read_manifest
from fabc_dask.sources.listing.named import manifest_sources
from fabc_dask.sources.listing.walk import Found, PassedOver, Source, classify, walk
from fabc_dask.store import files, urls
from fabc_dask.store.files import Item
from fabc_dask.store.urls import Location, identity, printable

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["PassedOver", "Source", "expand_inputs", "list_inputs"]


def list_inputs(inputs: Sequence[Location | pd.DataFrame], *, exclude: Sequence[str] = ()) -> Iterator[Found]:
    """Yield the photographs of manifests, and then of files, folders and zips, as they are listed.

    A source is named by its path inside its folder, or as its manifest gives it. With several inputs, the
    name starts with as much of the end of the input's own path as tells it from the others. Inputs may
    overlap, so names and identities may repeat. The folders in `exclude` are not entered. A missing input
    raises FabcError before anything is yielded.
    """
    excluded = {identity(url) for url in exclude}
    items = expand_inputs(each for each in inputs if isinstance(each, str | os.PathLike))
    manifests = [(frame_manifest(each), "") for each in inputs if not isinstance(each, str | os.PathLike)]
    is_alone = len(items) + len(manifests) == 1
    labels = _labels(items)
    for url, item in list(items.items()):
        if item.kind != "folder" and is_manifest(url):
            manifests.append((read_manifest(url), "" if is_alone else f"{labels[url]}/"))
            del items[url]
    for manifest, prefix in manifests:
        yield from manifest_sources(manifest, prefix)
    for url, item in items.items():
        label, real = labels[url], identity(url)
        if item.kind != "folder":
            source = Source(label + urls.query_mark(url), url, item.stamp, {}, item.error, real)
            yield source if is_alone or url.startswith(urls.WEB) else classify(label, url, item, real)
        elif real in excluded and is_alone:
            raise FabcError(f"{printable(url)} is both input and output: choose another output folder")
        elif real in excluded:
            yield PassedOver(label, "the output folder")
        elif not is_alone and formats.is_system_name(urls.base_name(url)):
            yield PassedOver(label, "a system folder")
        else:
            try:
                yield from walk(url, prefix="" if is_alone else f"{label}/", exclude=excluded)
            except ImageError as error:
                if is_alone:
                    raise FabcError(f"{printable(url)}: the folder cannot be listed: {error}") from None
                yield Source(label, url, "", {}, f"the folder cannot be listed: {error}", real)


def expand_inputs(inputs: Iterable[Location]) -> dict[str, Item]:
    """Return what is at each input, by its absolute URL and in that order. A zip is taken as a folder.

    A name that no file has is taken as a glob pattern. Raises FabcError if that matches nothing either.
    """
    items = {}
    for given in map(urls.absolute, inputs):
        found = {given: files.describe(given)}
        if found[given].error == files.MISSING:
            found = {url: files.describe(url) for url in _matches(given)} or found
        for url, item in found.items():
            if item.kind == "file" and urls.base_name(url).lower().endswith(".zip"):
                item = files.describe(url := f"zip://::{url}")
            if item.kind == "broken" and len(found) == 1:
                raise FabcError(f"{printable(url)}: {item.error}")
            items[url] = item
    return dict(sorted(items.items()))


def _matches(pattern: str) -> list[str]:
    if not re.search(r"[*?[]", pattern) or pattern.startswith(urls.WEB):
        return []
    if not urls.is_remote(pattern):
        # The folders that exist are literal, as the working directory must be.
        root = next(filter(os.path.isdir, urls.ancestry(pattern)), "")
        return glob.glob(glob.escape(root) + pattern[len(root) :], recursive=True)
    head, _, tail = urls.split(pattern)
    return [head + path.lstrip("/") + tail for path in files.access(pattern, lambda fs, path: fs.glob(path))]


def _labels(inputs: Collection[str]) -> dict[str, str]:
    """Name each input by the shortest end of its path that neither equals nor starts another's, if any."""
    paths = {url: tuple(urls.parts(url)) for url in inputs}
    labels = {url: path[-1:] for url, path in paths.items()}
    while True:
        counts = Counter(labels.values())
        starts = {label[:length] for label in counts for length in range(len(label))}
        clashing = [url for url, label in labels.items() if counts[label] > 1 or label in starts]
        longer = {url: paths[url][-len(labels[url]) - 1 :] for url in clashing if labels[url] != paths[url]}
        if not longer:
            return {url: printable("/".join(label)) for url, label in labels.items()}
        labels |= longer
