"""Read and write one file that stands alone, among files that are not ours."""

import os
import uuid
from contextlib import suppress

import fsspec

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import Folder, Location, absolute


def read_file(location: Location) -> bytes | None:
    """The file's content, or None if there is no such file."""
    parent, _, name = absolute(location).rpartition("/")
    return Folder(parent or "/").read(name)


def write_file(location: Location, data: bytes) -> None:
    """Replace the file whole, or not at all."""
    url = absolute(location)
    try:
        filesystem, path = fsspec.url_to_fs(url)
        if "://" in url:
            filesystem.pipe_file(path, data)
            return
        partial = f"{path}.{uuid.uuid4().hex[:8]}.partial"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            filesystem.pipe_file(partial, data)
            os.replace(partial, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)
    except Exception as error:  # Object stores raise their own kinds, not only OSError.
        raise FabcError(f"cannot write {url}: {error}") from error
