"""Finished pieces of a study, kept in its output folder so that a rerun skips them.

A record is named by a hash of all that decides it, and appears whole or not at all.
"""

import hashlib
import io
import json
from typing import Any

import numpy as np

from fabc_dask.store.folder import JOB, Folder

RECORDS = f"{JOB}/study"


def fingerprint(*data: Any) -> str:
    """Of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


class Records:
    """A record is JSON data or an array."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._present = folder, set(folder.names(RECORDS))

    def __contains__(self, key: str) -> bool:
        return key in self._present

    def __getitem__(self, key: str) -> Any:
        data = self._folder.read_many([f"{RECORDS}/{key}"])[0]
        return np.load(io.BytesIO(data)) if data.startswith(np.lib.format.MAGIC_PREFIX) else json.loads(data)

    def __setitem__(self, key: str, value: Any) -> None:
        file = io.BytesIO()
        if isinstance(value, np.ndarray):
            np.save(file, value, allow_pickle=False)
        else:
            file.write(json.dumps(value).encode())
        self._folder.write(f"{RECORDS}/{key}", file.getvalue())
        self._present.add(key)
