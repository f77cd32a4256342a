"""A local or remote folder whose files appear whole or not at all."""

from __future__ import annotations

import errno
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from fabc_dask.errors import FabcError

Location = str | os.PathLike[str]

# Holds everything that a job keeps about itself, inside its output.
JOB = "fabc-job"
PARTIAL = f"{JOB}/partial"


def absolute(location: Location) -> str:
    """Spell a path or URL so that it means the same in another working directory."""
    text = os.fspath(location).removeprefix("file://")
    return text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


@dataclass(frozen=True)
class Folder:
    """Files are named by keys relative to `url`. Any failure of the storage is a `FabcError`."""

    url: str

    @classmethod
    def at(cls, location: Location) -> Folder:
        return cls(absolute(location))

    def __truediv__(self, key: str) -> str:
        return f"{self.url}/{key}"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Folder, (self.url,)  # Each process opens the file system with its own credentials.

    @cached_property
    def _fs(self) -> fsspec.AbstractFileSystem:
        return fsspec.url_to_fs(self.url, use_listings_cache=False)[0]

    @contextmanager
    def _access(self, verb: str, key: str) -> Iterator[str]:
        try:
            yield self / key
        except Exception as error:  # Object stores raise their own kinds, not only OSError.
            raise FabcError(f"cannot {verb} {self / key}: {error}") from error

    def exists(self, key: str) -> bool:
        with self._access("reach", key) as path:
            try:
                self._fs.info(path)  # `exists` would take an unreachable store for a missing file.
            except (FileNotFoundError, NotADirectoryError):
                return False
            return True

    def names(self, key: str = "") -> list[str]:
        """The sorted names in a subfolder; none if it does not exist."""
        with self._access("list", key) as path, suppress(FileNotFoundError):
            return sorted(found.rstrip("/").rpartition("/")[2] for found in self._fs.ls(path, detail=False))
        return []

    def read(self, key: str) -> bytes | None:
        with self._access("read", key) as path, suppress(FileNotFoundError, NotADirectoryError):
            return self._fs.cat_file(path)
        return None

    def read_many(self, keys: list[str]) -> list[bytes]:
        """Read files that must exist, concurrently where the storage is remote."""
        with self._access("read", keys[0]):
            return self._fs.cat_ranges([self / key for key in keys], None, None, on_error="raise")

    def read_json(self, key: str) -> Any:
        data = self.read(key)
        with self._access("read", key):
            return None if data is None else json.loads(data)

    def write(self, key: str, data: bytes | Iterable[bytes]) -> None:
        """Replace a file. One that is too large to hold may be given in parts."""
        with self._access("write", key) as path:
            self._put(path, data, exclusive=False)

    def write_json(self, key: str, value: Any) -> None:
        self.write(key, json.dumps(value, indent=1).encode())

    def create(self, key: str, data: bytes) -> bool:
        """Write a new file, or return False if there is another. Of several callers only one succeeds."""
        try:
            with self._access("write", key) as path:
                self._put(path, data, exclusive=True)
        except FabcError:  # Each S3 server has its own word for "exists".
            if (found := self.read(key)) is None:
                raise
            return found == data  # A request whose answer was lost is sent again, and meets itself.
        return True

    def remove(self, key: str) -> None:
        """Remove a file or a subfolder, if it exists."""
        with self._access("remove", key) as path, suppress(FileNotFoundError):
            if isinstance(self._fs, LocalFileSystem):
                self._fs.rm(path, recursive=True)
            else:  # There `rm` would take the brackets in a name for a pattern.
                for file in self._fs.find(path):
                    self._fs.rm_file(file)

    def _put(self, path: str, data: bytes | Iterable[bytes], *, exclusive: bool) -> None:
        put(self._fs, path, data, staging=self / PARTIAL, exclusive=exclusive)


def put(
    filesystem: fsspec.AbstractFileSystem,
    path: str,
    data: bytes | Iterable[bytes],
    *,
    staging: str,
    exclusive: bool = False,
) -> None:
    """Write a file whole, or not at all. On a disk, it is first written in the folder `staging`."""
    if not isinstance(filesystem, LocalFileSystem):
        if isinstance(data, bytes):
            filesystem.pipe_file(path, data, mode="create" if exclusive else "overwrite")
            return
        upload = filesystem.open(path, "wb", autocommit=False)
        with upload:
            upload.writelines(data)
        upload.commit()
        return
    target, partial = Path(path), Path(staging, f"{uuid.uuid4().hex}.partial")
    for parent in (partial.parent, target.parent):
        parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())  # A record must not outlive, in a power cut, the files it lists.
        (_link if exclusive else os.replace)(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _link(partial: Path, target: Path) -> None:
    try:
        os.link(partial, target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EINVAL):
            raise
        target.touch(exist_ok=False)  # exFAT and some network shares have no hard links.
        os.replace(partial, target)
