"""Read and write one file that stands alone, among files that are not ours."""

from fabc_dask.store.folder import read_file, write_file

__all__ = ["read_file", "write_file"]
