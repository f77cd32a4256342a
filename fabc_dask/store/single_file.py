"""Read and write one file that stands alone, among files that are not ours."""

import os

import fsspec

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import Folder, Location, absolute, put


def read_file(location: Location) -> bytes | None:
    """The file's content, or None if there is no such file."""
    parent, _, name = absolute(location).rpartition("/")
    return Folder(parent or "/").read(name)


def write_file(location: Location, data: bytes) -> None:
    """Replace the file whole, or not at all."""
    url = absolute(location)
    try:
        filesystem, path = fsspec.url_to_fs(url)
        put(filesystem, path, data, staging=os.path.dirname(path))
    except Exception as error:  # Object stores raise their own kinds, not only OSError.
        raise FabcError(f"cannot write {url}: {error}") from error
