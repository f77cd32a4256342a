"""Reading and listing local paths and fsspec URLs, and who is to blame when that fails.

A fault of one file is an `ImageError`. A fault of the storage as a whole is a plain `FabcError`.
"""

from __future__ import annotations

import atexit
import errno
import lzma
import os
import stat
import tarfile
import threading
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from fabc_dask.errors import FabcError, ImageError, scrub
from fabc_dask.store.urls import (
    ARCHIVES,
    S3,
    WEB,
    absolute,
    ancestry,
    base_name,
    identity,
    is_remote,
    join,
    parent,
    printable,
    split,
)

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

__all__ = [
    "absolute",
    "ancestry",
    "base_name",
    "identity",
    "is_remote",
    "join",
    "parent",
    "printable",
    "scrub",
]

MAX_FILE_BYTES = 2**30
MISSING = "no such file or folder"
RETRY_SECONDS = (0.5, 1, 2, 4)

_VERSION_KEYS = ("ETag", "etag", "CRC", "mtime", "LastModified", "Last-Modified", "last_modified", "created")
# zipfile raises RuntimeError for a password or a compression that it lacks.
_ARCHIVE_FAULTS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
_TAR_LOCK = threading.RLock()  # Unlike a zip's, a tar's members share one position in the file.


class Item(NamedTuple):
    """What is at a URL. A file's `stamp` changes when it does, and ends in ":" if nothing would tell."""

    kind: Literal["file", "folder", "special", "broken"]
    stamp: str = ""
    error: str = ""


def filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of a URL, with no listing remembered, and the path in it."""
    import fsspec

    if not is_remote(url):
        return fsspec.filesystem("file"), url
    head, path, tail = split(url)
    if tail.startswith("::"):
        if not (item := describe(archive := tail[2:])).stamp and is_vacant(parent(archive)):
            raise FabcError(
                f"cannot reach {printable(archive)}: its folder is missing or empty. Is it mounted?"
            )
        return _archive(head, archive, item.stamp, os.getpid()), path
    # fsspec would take "::" in a name for a chain of file systems.
    literal = (path + tail).replace("::", "\ue000")
    system, path = fsspec.url_to_fs(head + literal, **_options(head))
    system.invalidate_cache()
    return system, path.replace("\ue000", "::")


@lru_cache(maxsize=8)
def _archive(head: str, url: str, stamp: str, process: int) -> AbstractFileSystem:
    """Read an archive's index once for each version of it. Forked processes must not share an open file."""
    import fsspec

    return fsspec.url_to_fs(f"{head}::{url}", **_options(url))[0]


atexit.register(_archive.cache_clear)  # Later than that, fsspec can no longer close an archive.


def _options(url: str) -> dict[str, Any]:
    """fsspec's own retries would log a signed URL."""
    options = {"use_listings_cache": False} if url.startswith(S3) else {"retries": 0}
    return {url.partition(":")[0]: options} if url.startswith((*S3, *WEB)) else {}


def access[Result](url: str, action: Callable[[AbstractFileSystem, str], Result]) -> Result:
    """Call `action` with a remote URL's file system and path, and again after a temporary fault."""
    waits = iter(RETRY_SECONDS if WEB[0] in url or WEB[1] in url else ())  # S3's client retries by itself
    while True:
        try:
            with _TAR_LOCK if url.startswith("tar://") else nullcontext():
                return action(*filesystem(url))
        except FabcError, MemoryError:
            raise
        except Exception as error:  # Each library has its own kinds, not only OSError.
            verdict = blame(url, error)
            if isinstance(verdict, ImageError) or not (wait := next(waits, 0)):
                raise verdict from None
        time.sleep(wait)


def blame(url: str, error: BaseException) -> FabcError:
    """Return an `ImageError` with the cause if `error` is about one file, and else a `FabcError`."""
    # s3fs and fsspec report a missing bucket, or a web server's 503, as a missing file.
    cause = error.__cause__ if isinstance(error, OSError) and error.__cause__ else error
    response, status = getattr(cause, "response", None), getattr(cause, "status", None)
    if isinstance(response, dict):
        code = response.get("Error", {}).get("Code")
        if code == "InvalidObjectState":
            return ImageError("the object is in cold storage, such as Glacier: restore it, and run again")
        if code in ("NoSuchKey", "404", "AccessDenied", "403"):
            cause = error
    if isinstance(cause, FileNotFoundError | NotADirectoryError | KeyError) or status == 404:
        return ImageError(MISSING)
    if isinstance(cause, PermissionError):
        return ImageError("permission denied")
    if isinstance(status, int) and 400 <= status < 500 and status not in (401, 407, 408, 425, 429):
        return ImageError(f"the server refuses it (HTTP {status})")
    if isinstance(cause, OSError) and cause.errno in (errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG):
        return ImageError(os.strerror(cause.errno).lower())
    is_bzip2_fault = type(cause) is OSError and cause.errno is None
    if url.startswith(ARCHIVES) and (isinstance(cause, _ARCHIVE_FAULTS) or is_bzip2_fault):
        return ImageError("it cannot be unpacked: the archive is damaged, or needs a password")
    detail = f"the server answers HTTP {status}" if status else str(cause) or type(cause).__name__
    return FabcError(f"cannot read {printable(url)}: {detail}")


def read_bytes(url: str, count: int | None = None) -> bytes:
    """Return a file's content, or its first `count` bytes."""
    if is_remote(url := absolute(url) if url.startswith("file://") else url):
        if count is not None:
            return access(url, lambda system, path: system.cat_file(path, start=0, end=count))
        # s3fs would ask for the size first: a second request, whose errors do not give their cause.
        options = {"max_concurrency": 1} if url.startswith(S3) else {}
        return access(url, lambda system, path: system.cat_file(path, **options))
    item = describe(url)
    if item.kind != "file" or (item.error and count is None):  # opening a pipe would hang
        raise ImageError(item.error or "not a regular file")
    try:
        with open(url, "rb", buffering=0) as file:
            return file.read(-1 if count is None else count)
    except OSError as error:
        raise blame(url, error) from None


def describe(url: str) -> Item:
    """Return what is at `url`, following links."""
    try:
        if is_remote(url):
            return remote_item(access(url, lambda system, path: system.info(path)))
        return local_item(os.stat(url))
    except ImageError as error:
        return Item("broken", error=str(error))
    except ValueError:  # a NUL in a manifest's cell
        return Item("broken", error="not a possible file name")
    except OSError as error:
        if not isinstance(verdict := blame(url, error), ImageError):
            raise verdict from None
        return Item("broken", error=f"broken link: {verdict}" if os.path.islink(url) else str(verdict))


def is_vacant(folder: str) -> bool:
    """Tell a local folder that is missing or empty, as one is where an archive should be mounted."""
    try:
        with os.scandir(folder) as entries:
            return not any(entries)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError) and not is_remote(folder)


def local_item(status: os.stat_result) -> Item:
    if not stat.S_ISREG(status.st_mode):
        return Item("folder" if stat.S_ISDIR(status.st_mode) else "special")
    # Microseconds, because network mounts of one disk round the time differently.
    times = f"{status.st_mtime_ns // 1000}:{status.st_ctime_ns // 1000}"
    return _file(status.st_size, f"{times}:{status.st_ino}")


def remote_item(info: dict[str, Any]) -> Item:
    if info["type"] == "directory":
        return Item("folder")
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
    return _file(info.get("size") or 0, "_".join(str(version).strip('"').split()))


def _file(size: int, version: str) -> Item:
    error = f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB" if size > MAX_FILE_BYTES else ""
    return Item("file", f"{size}:{version}", error)


def files_below(url: str) -> Iterator[tuple[str, Item]]:
    """Yield each file below a remote folder, by its path inside it and in that order, as it is listed.

    A subfolder that cannot be listed is yielded as a broken item, with "/" after its path.
    """
    if url.startswith(S3):
        yield from s3_objects(url + "/")
    elif url.startswith(ARCHIVES):  # `ls` would go through the whole index for each folder
        start = len(split(url)[1])
        found = access(url, lambda system, path: system.find(path, detail=True))
        yield from ((name[start:].lstrip("/"), remote_item(found[name])) for name in sorted(found))
    else:
        for name, item in sorted(access(url, _entries)):
            if item.kind == "file":
                yield name, item
                continue
            try:
                yield from ((name + key, found) for key, found in files_below(join(url, name[:-1])))
            except ImageError as error:
                yield name, Item("broken", error=f"the folder cannot be listed: {error}")


def _entries(system: AbstractFileSystem, path: str) -> list[tuple[str, Item]]:
    found = {info["name"].rstrip("/"): remote_item(info) for info in system.ls(path, detail=True)}
    found.pop(path.rstrip("/"), None)
    return [(name.rpartition("/")[2] + "/" * (item.kind == "folder"), item) for name, item in found.items()]


def s3_objects(start: str, after: str = "") -> Iterator[tuple[str, Item]]:
    """Yield the objects whose URLs begin with `start`, by the rest of the URL, and from `after` on."""
    bucket, _, prefix = split(start)[1].partition("/")
    request = {"Bucket": bucket, "Prefix": prefix} | ({"StartAfter": prefix + after} if after else {})
    while True:  # Page by page, because `find` holds a kilobyte for each object.
        page = access(start, lambda system, _: system.call_s3("list_objects_v2", **request))
        for info in page.get("Contents", ()):
            if not info["Key"].endswith("/"):  # which only marks a folder
                yield info["Key"][len(prefix) :], remote_item({"type": "file", "size": info["Size"], **info})
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]
