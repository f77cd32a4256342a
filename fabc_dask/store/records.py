"""The output of a cross-validation, search, selection or comparison: its tables, and what is finished."""

import io
import re
from collections import UserDict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.journal import Journal, decode, encode
from fabc_dask.store.models import load_model
from fabc_dask.store.spreadsheet import csv_bytes

KIND, FORMAT_VERSION = "finished", 1


class Records(UserDict[str, Any]):
    """JSON data or an array of numbers by name, each written to the folder's journal as it is set."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._journal = Journal(folder, KIND)
        if not self._journal.numbers:
            self._journal.append(_line(*record) for record in _files_of_version_0_1(folder))
        for entry in map(decode, self._journal.lines()):
            self.data[entry["key"]] = np.array(entry["value"]) if entry["array"] else entry["value"]

    def __setitem__(self, key: str, value: Any) -> None:
        self._journal.append([_line(key, value)])
        self.data[key] = value


def _line(key: str, value: Any) -> bytes:
    is_array = isinstance(value, np.ndarray)
    return encode({"key": key, "array": is_array, "value": value.tolist() if is_array else value})


def _files_of_version_0_1(folder: Folder) -> Iterator[tuple[str, Any]]:
    """That version kept each record as a file."""
    for name in folder.names(f"{JOB}/study"):
        [data] = folder.read_many([f"{JOB}/study/{name}"])
        if not data.startswith(np.lib.format.MAGIC_PREFIX):
            yield name, folder.read_json(f"{JOB}/study/{name}")
        elif (array := np.load(io.BytesIO(data))).ndim == 2:  # Not its pictures, which are drawn anew.
            yield name, array
    for name in folder.names(f"{JOB}/assessed"):
        yield f"image {name.removesuffix('.json')}", folder.read_json(f"{JOB}/assessed/{name}")
    for name in folder.names("models") if folder.exists("folds.csv") else ():
        if fold := re.fullmatch(r"fold-(\d+)\.json", name):
            yield f"fold {int(fold[1])}", load_model(folder / f"models/{name}").fitted.learned()


def write_table(folder: Folder, key: str, table: pd.DataFrame) -> None:
    folder.write(key, csv_bytes(table.reset_index().convert_dtypes()))
