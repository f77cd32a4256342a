"""The command line: parse, call one job, print. Jobs are imported when they run, so help is quick."""

from fabc_dask.cli import archive, learning, study
from fabc_dask.cli.shell import main

__all__ = ["archive", "learning", "main", "study"]
