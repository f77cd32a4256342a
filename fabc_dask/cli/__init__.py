"""The command line: parse, call one job, print. A job is imported only when its command is named."""

from fabc_dask.cli.shell import main

__all__ = ["main"]
