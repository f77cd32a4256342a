"""A local or remote folder whose files appear whole or not at all."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from fabc_dask.errors import FabcError
from fabc_dask.store import files, urls
from fabc_dask.store.urls import Location, absolute

__all__ = ["JOB", "PARTIAL", "Folder", "Location", "absolute", "read_file", "write_file"]

# Holds everything that a job keeps about itself, inside its output.
JOB = "fabc-job"
PARTIAL = f"{JOB}/partial"

CONCURRENT_REQUESTS = 16
_UPLOAD_PART_BYTES = 2**24
_ABSENT = (FileNotFoundError, NotADirectoryError)


@dataclass(frozen=True)
class Folder:
    """Files are named by keys relative to `url`, with "/" on every system. Any failure is a `FabcError`."""

    url: str
    staging: str = PARTIAL  # On a disk, a file is first written in this subfolder.

    @classmethod
    def at(cls, location: Location) -> Folder:
        return cls(absolute(location))

    def __truediv__(self, key: str) -> str:
        return urls.join(self.url, key)

    @property
    def is_remote(self) -> bool:
        return urls.is_remote(self.url)

    @contextmanager
    def _access(self, verb: str, key: str) -> Iterator[tuple[Any, str]]:
        try:
            yield files.filesystem(self / key)
        except FabcError:
            raise
        except Exception as error:  # Object stores raise their own kinds, not only OSError.
            raise FabcError(f"cannot {verb} {urls.printable(self / key)}: {error}") from error

    def _item(self, key: str) -> files.Item:
        if not self.is_remote and ((item := files.describe(self / key)).stamp or item.error == files.MISSING):
            return item
        with self._access("reach", key) as (system, path), suppress(*_ABSENT):
            # `exists` would take an unreachable store for a missing file.
            return files.remote_item(system.info(path))
        return files.Item("broken")

    def exists(self, key: str) -> bool:
        return self._item(key).kind != "broken"

    def stamp(self, key: str) -> str:
        """A text that changes when the file does; empty if there is no such file."""
        return self._item(key).stamp

    def stamps(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """The key and the stamp of each file below a subfolder, as they are listed."""
        prefix = prefix.rstrip("/")
        start = prefix and prefix + "/"
        if self.is_remote:
            if self._item(prefix).kind == "folder":
                below = files.files_below(absolute(self / prefix))
                yield from ((start + key, item.stamp) for key, item in below)
            return
        with self._access("list", prefix) as (_, path), suppress(*_ABSENT), os.scandir(path) as entries:
            for entry in entries:
                with suppress(*_ABSENT):
                    if entry.is_dir(follow_symlinks=False):
                        yield from self.stamps(start + entry.name)
                    else:
                        yield start + entry.name, files.local_item(os.stat(entry)).stamp

    def names(self, key: str = "") -> list[str]:
        """The sorted names in a subfolder; none if it does not exist."""
        with self._access("list", key) as (system, path), suppress(FileNotFoundError):
            return sorted(PurePosixPath(found).name for found in system.ls(path, detail=False))
        return []

    def read(self, key: str) -> bytes | None:
        with self._access("read", key) as (system, path), suppress(*_ABSENT):
            return system.cat_file(path)
        return None

    def read_many(self, keys: list[str]) -> list[bytes]:
        """Read files that must exist, concurrently where the storage is remote."""
        with self._access("read", keys[0]) as (system, _):
            return system.cat_ranges([self / key for key in keys], None, None, on_error="raise")

    def read_json(self, key: str) -> Any:
        data = self.read(key)
        with self._access("read", key):
            try:
                return None if data is None else json.loads(data)
            except RecursionError:
                raise ValueError("its JSON is nested too deeply") from None

    @contextmanager
    def reading(self, key: str) -> Iterator[BinaryIO]:
        """Open a file that must exist, and may be too large to hold."""
        with self._access("read", key) as (system, path), system.open(path, "rb") as file:
            yield file

    def writing(self, key: str) -> AbstractContextManager[BinaryIO]:
        """Open a file that replaces `key` when the block ends, unless it ends in an error."""
        return self._uploading(key) if self.is_remote else self._staged(key, os.replace)

    def write(self, key: str, data: bytes | Iterable[bytes]) -> None:
        """Replace a file. One that is too large to hold may be given in parts."""
        if self.is_remote and isinstance(data, bytes):  # one request, where an upload takes three
            with self._access("write", key) as (system, path):
                system.pipe_file(path, data)
            return
        with self.writing(key) as file:
            file.writelines([data] if isinstance(data, bytes) else data)

    def write_many(self, contents: Mapping[str, bytes]) -> None:
        """Write files side by side, since each spends most of its time waiting for the storage."""
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(self.write, contents, contents.values()))

    def write_json(self, key: str, value: Any) -> None:
        self.write(key, json.dumps(value, indent=1).encode())

    def create(self, key: str, data: bytes) -> bool:
        """Write a new file, or return False if there is another. Of several callers only one succeeds."""
        try:
            if self.is_remote:
                with self._access("write", key) as (system, path):
                    system.pipe_file(path, data, mode="create")
            else:
                with self._staged(key, _link) as file:
                    file.write(data)
        except FabcError:  # Each S3 server has its own word for "exists".
            if (found := self.read(key)) is None:
                raise
            return found == data  # A request whose answer was lost is sent again, and meets itself.
        return True

    def move(self, key: str, new_key: str) -> None:
        """Put a file or a subfolder, if it exists, in the place of another. Repeat it after a kill."""
        kind, begun = self._item(key).kind, f"{new_key}.moving"
        if key == new_key:
            return
        if kind == "folder" and self.is_remote:
            keys = [below for below, _ in self.stamps(key)]  # Some servers keep an emptied folder.
            if keys and not self.exists(begun):  # or the target holds files that have been moved already
                self.remove(new_key)
                self.write(begun, b"")
            for below in keys:
                self.move(below, new_key + below[len(key) :])
        elif kind != "broken":
            with self._access("move", key) as (system, path):
                target = files.filesystem(self / new_key)[1]
                if self.is_remote:
                    system.cp_file(path, target)
                    system.rm_file(path)
                    return
                # Where case is ignored, both keys may name one folder.
                if kind == "folder" and os.path.exists(target) and not os.path.samefile(path, target):
                    self.remove(new_key)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(path, target)
        if self.is_remote and self.exists(begun):
            self.remove(begun)

    def remove(self, key: str) -> None:
        """Remove a file or a subfolder, if it exists."""
        with self._access("remove", key) as (system, path), suppress(*_ABSENT):
            if self.is_remote:  # There `rm` would take the brackets in a name for a pattern.
                for file in system.find(path):
                    system.rm_file(file)
            else:
                (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.remove)(path)

    def prune(self, key: str) -> None:
        """Remove the empty folders above a key that has been removed."""
        for above in () if self.is_remote else PurePosixPath(key).parents[:-1]:
            with suppress(OSError):
                os.rmdir(self / str(above))

    @contextmanager
    def _uploading(self, key: str) -> Iterator[BinaryIO]:
        with self._access("write", key) as (system, path):
            upload = system.open(path, "wb", block_size=_UPLOAD_PART_BYTES, autocommit=False)
            try:
                with upload:
                    yield upload
            except BaseException:
                upload.discard()
                raise
            upload.commit()

    @contextmanager
    def _staged(self, key: str, publish: Callable[[Path, Path], None]) -> Iterator[BinaryIO]:
        with self._access("write", key) as (_, path):
            target, partial = Path(path), Path(self / self.staging, f"{uuid.uuid4().hex}.partial")
            partial.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    yield file
                with partial.open("ab") as file:  # anew, since a writer may have closed what it was given
                    os.fsync(file.fileno())  # A record must not outlive, in a power cut, the files it lists.
                target.parent.mkdir(parents=True, exist_ok=True)
                publish(partial, target)
            finally:
                partial.unlink(missing_ok=True)


def _link(partial: Path, target: Path) -> None:
    try:
        os.link(partial, target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
            raise
        target.touch(exist_ok=False)  # exFAT, FUSE mounts and some network shares have no hard links.
        os.replace(partial, target)


def _alone(location: Location) -> tuple[Folder, str]:
    url = absolute(location)
    if not urls.is_remote(url):
        return Folder(os.path.dirname(url), staging=""), os.path.basename(url)
    head, path, tail = urls.split(url)
    folder, _, name = path.rpartition("/")
    return Folder(head + folder + tail), name


def read_file(location: Location) -> bytes | None:
    """The content of a file that stands alone, or None if there is no such file."""
    return Folder.read(*_alone(location))


def write_file(location: Location, data: bytes) -> None:
    """Replace a file that stands among files that are not ours: whole, or not at all."""
    Folder.write(*_alone(location), data)
