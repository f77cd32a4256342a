"""Local paths and fsspec URLs behind one set of functions. Every character of a name is literal."""

from __future__ import annotations

import errno
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from fabc_dask.errors import FabcError, ImageError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

MAX_FILE_BYTES = 2**30

_URL = re.compile(r"(?P<head>(?:\w+::)*(?P<protocol>[A-Za-z][\w+]+)://)(?P<path>.*)", re.DOTALL)
_ARCHIVES = ("zip", "tar")
_S3 = ("s3://", "s3a://")
_KEYS_LISTED_PER_FILE = 100
_WEB = ("http://", "https://")
_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "CRC", "created")


class Item(NamedTuple):
    """One entry of a folder. `error` says why it cannot be read."""

    name: str
    kind: Literal["file", "folder", "linked folder", "special", "broken"]
    stamp: str = ""
    error: str = ""


Lister = Callable[[str], list[Item]]


def is_remote(url: str) -> bool:
    return "://" in url and _URL.match(url) is not None


def absolute(url: str | os.PathLike[str]) -> str:
    """Return the form that means the same in any working directory: an absolute path, or a URL."""
    url = os.fspath(url).removeprefix("file://")
    if not is_remote(url):
        return os.path.abspath(url if os.path.lexists(url) else os.path.expanduser(url))
    head, path, archive = _split(url)
    return head + path.rstrip("/") + (archive and "::" + absolute(archive[2:]))


def join(folder: str, relative: str) -> str:
    if not is_remote(folder):
        return os.path.join(folder, relative)
    head, path, archive = _split(folder)
    return head + posixpath.normpath(posixpath.join(path, relative)) + archive


def parent(url: str) -> str:
    if not is_remote(url):
        return os.path.dirname(url)
    head, path, archive = _split(url)
    return head + posixpath.dirname(path) + archive


def ancestry(url: str) -> Iterator[str]:
    """Yield `url` and each folder above it."""
    yield url
    while (above := parent(url)) != url:
        yield (url := above)


def identity(url: str) -> str:
    """Return one spelling for a folder, whichever links lead to it."""
    url = absolute(url)
    return url if is_remote(url) else os.path.realpath(url)


def parts(url: str) -> list[str]:
    """Return the names along an absolute path or URL, without a web address's query."""
    if not is_remote(url):
        return [part for part in url.split(os.sep) if part]
    _, path, archive = _split(url.partition("?")[0] if url.startswith(_WEB) else url)
    return [*parts(archive[2:]), *filter(None, path.split("/"))]


def base_name(url: str) -> str:
    return "".join(parts(url)[-1:])


def printable(url: str) -> str:
    """Return a name fit for a table or a message: valid Unicode, with no password or signed query."""
    if is_remote(url):
        url = re.sub(r"://[^/@]*@", "://", url.partition("?")[0] if url.startswith(_WEB) else url)
    return url if url.isascii() else url.encode(errors="surrogateescape").decode(errors="backslashreplace")


def read_bytes(url: str, count: int | None = None) -> bytes:
    """Return a file's content, or its first `count` bytes."""
    url = url.removeprefix("file://")
    if is_remote(url):
        filesystem, path = _filesystem(url)
        if count is not None:
            return filesystem.cat_file(path, start=0, end=count)
        # s3fs would ask for the size first: a second request, whose errors do not give their cause.
        return filesystem.cat_file(path, **({"max_concurrency": 1} if url.startswith(_S3) else {}))
    status = os.stat(url)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would hang
        raise ImageError("not a regular file")
    if count is None and (cause := size_fault(status.st_size)):
        raise ImageError(cause)
    with open(url, "rb", buffering=0) as file:
        return file.read(-1 if count is None else count)


def size_fault(size: int) -> str:
    return f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB" if size > MAX_FILE_BYTES else ""


def file_fault(error: OSError) -> str:
    """Return the cause if `error` is about one file. Raise it if it is about the storage as a whole."""
    cause = error.__cause__
    response = getattr(cause, "response", None)
    if isinstance(response, dict):
        # s3fs reports a missing bucket as a missing file, and expired keys as a denied one.
        if response.get("Error", {}).get("Code") not in ("NoSuchKey", "404", "AccessDenied", "403"):
            raise error
    elif isinstance(cause, OSError | TimeoutError) and not isinstance(cause, FileNotFoundError):
        raise ConnectionError(str(cause)) from error  # fsspec reports an unreachable web server likewise
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "no such file or folder"
    if isinstance(error, PermissionError):
        return "permission denied"
    if error.errno in (errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG):
        return os.strerror(error.errno).lower()
    raise error


def describe(url: str) -> Item:
    """Return what is at `url`, following links."""
    name = base_name(url)
    if not is_remote(url):
        return describe_local(url, name)
    try:
        filesystem, path = _filesystem(url)
        filesystem.invalidate_cache(path)
        return _remote_item(name, filesystem.info(path))
    except OSError as error:
        return Item(name, "broken", error=file_fault(error))


def describe_local(path: str, name: str) -> Item:
    try:
        status = os.stat(path)
    except OSError as error:
        cause = file_fault(error)
        return Item(name, "broken", error=f"broken link: {cause}" if os.path.islink(path) else cause)
    except ValueError:  # a NUL in a manifest's cell
        return Item(name, "broken", error="not a possible file name")
    if stat.S_ISREG(status.st_mode):
        # Microseconds, because network mounts of one disk round the time differently.
        return Item(name, "file", f"{status.st_size}:{status.st_mtime_ns // 1000}")
    return Item(name, "folder" if stat.S_ISDIR(status.st_mode) else "special")


def list_folder(url: str) -> list[Item]:
    """Return a folder's entries, in no particular order. Local files still need `describe_local`."""
    if not is_remote(url):
        with os.scandir(url) as entries:
            return [_scanned_item(entry) for entry in entries]
    filesystem, path = _filesystem(url)
    filesystem.invalidate_cache(path)
    infos = filesystem.ls(path, detail=True)
    filesystem.invalidate_cache(path)  # or fsspec would keep every listing of the archive
    named = ((info["name"].rstrip("/"), info) for info in infos)
    return [_remote_item(posixpath.basename(name), info) for name, info in named if name != path.rstrip("/")]


def tree_lister(root: str) -> Lister:
    """Return a `list_folder` for one visit to each folder under `root`. On S3 one listing serves them all."""
    if not root.startswith(_S3):
        return list_folder
    folders: dict[str, list[Item]] = defaultdict(list)
    folders[root] = []

    def add(folder: str, item: Item) -> None:
        if folder not in folders:
            above, _, name = folder.rpartition("/")
            add(above, Item(name, "folder"))
        folders[folder].append(item)

    for key, info in _s3_objects(root):
        folder, _, name = f"{root}/{key}".rpartition("/")
        if name:  # a key that ends in a slash only marks a folder
            add(folder, _remote_item(name, info))
    return lambda url: folders.pop(url, [])


def describer(urls: Iterable[str]) -> Callable[[str], Item]:
    """Return a `describe` for these files, which answers from one listing for those that are on S3."""
    buckets: dict[str, dict[str, Item | None]] = defaultdict(dict)
    for url in urls:
        if url.startswith(_S3) and url.count("/") > 2:
            buckets["/".join(url.split("/", 3)[:3])][url] = None
    for wanted in buckets.values():
        last = max(wanted)
        root = next(above for above in ancestry(parent(min(wanted))) if last.startswith(above + "/"))
        # A few files in a large bucket are cheaper to ask for one by one.
        try:
            for key, info in islice(_s3_objects(root), len(wanted) * _KEYS_LISTED_PER_FILE):
                if (url := f"{root}/{key}") in wanted:
                    wanted[url] = _remote_item("", info)
        except PermissionError as error:  # the right to read need not include the right to list
            file_fault(error)

    def look_up(url: str) -> Item:
        listed = buckets["/".join(url.split("/", 3)[:3])].get(url) if url.startswith(_S3) else None
        return listed or describe(url)

    return look_up


def _s3_objects(root: str) -> Iterator[tuple[str, dict[str, Any]]]:
    # Page by page, because `find` holds a kilobyte for each object.
    filesystem, path = _filesystem(root)
    bucket, _, prefix = f"{path}/".partition("/")
    resume: dict[str, str] = {}
    while True:
        page = filesystem.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **resume)
        for info in page.get("Contents", ()):
            yield info["Key"][len(prefix) :], {"type": "file", "size": info["Size"], **info}
        if not page.get("IsTruncated"):
            return
        resume = {"ContinuationToken": page["NextContinuationToken"]}


def _split(url: str) -> tuple[str, str, str]:
    """Split a URL into its protocols, its path and, for a path inside an archive, "::" and the archive."""
    match = _URL.match(url)
    assert match
    if match["protocol"] not in _ARCHIVES:
        return match["head"], match["path"], ""
    path, mark, archive = match["path"].rpartition("::")
    return (match["head"], path, mark + archive) if mark else (match["head"], archive, "")


def _filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    import fsspec

    head, path, archive = _split(url)
    try:
        # fsspec would take "::" in a name for a chain of file systems.
        filesystem, _ = fsspec.url_to_fs(head + path.partition("::")[0] + archive)
    except (ImportError, ValueError) as error:
        raise FabcError(f"{printable(url)}: {error}") from error
    return filesystem, filesystem._strip_protocol(head.rpartition("::")[2] + path)


def _scanned_item(entry: os.DirEntry[str]) -> Item:
    if entry.is_symlink():
        return Item(entry.name, "linked folder" if os.path.isdir(entry.path) else "file")
    return Item(entry.name, "folder" if entry.is_dir() else "file")


def _remote_item(name: str, info: dict[str, Any]) -> Item:
    if info["type"] == "directory":
        return Item(name, "folder")
    version = str(next((info[key] for key in _VERSION_KEYS if info.get(key)), "")).strip('"')
    size = info.get("size") or 0
    return Item(name, "file", f"{size}:{version}", size_fault(size))
