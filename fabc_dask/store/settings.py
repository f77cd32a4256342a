"""The settings that an output was made with, and keeps to."""

import json
from contextlib import suppress
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder

SETTINGS, RUN = f"{JOB}/settings.json", "run.json"

# Of the records of results and stores. Their Zarr arrays have a version of their own.
RECORDS_FORMAT = 2
STORE_SETTINGS = {"output": "dataset", "format": RECORDS_FORMAT}
INGESTED = "images"  # The kind of a store's journal.


def is_store(folder: Folder) -> bool:
    """Whether `ingest` has written here, even if it has not finished."""
    return folder.exists(f"{JOB}/{INGESTED}")


def read_settings(folder: Folder) -> dict[str, Any] | None:
    """None if no job has written here. A lost file is made up for by what the output itself says."""
    if "output" in (settings := _read_object(folder, SETTINGS)):
        return settings
    if is_store(folder):
        return STORE_SETTINGS
    if folder.exists(JOB) and (settings := read_run(folder).get("settings", {})):
        return settings
    if folder.exists(SETTINGS):
        raise FabcError(f"{folder / SETTINGS} is damaged: restore it from a backup, or choose another output")
    return None


def segmentation_settings(folder: Folder) -> dict[str, Any]:
    if (settings := read_settings(folder) or {}).get("output") != "results":
        raise FabcError(f"{folder.url} is not the output of `fabc segment`")
    if settings["format"] > RECORDS_FORMAT:
        raise FabcError(f"{folder.url} has format {settings['format']}, which is newer: upgrade fabc-dask")
    return settings


def read_run(folder: Folder) -> dict[str, Any]:
    """What is known of the latest run of `segment` or `measure`."""
    return _read_object(folder, RUN)


def _read_object(folder: Folder, key: str) -> dict[str, Any]:
    data = folder.read(key)
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(data or b""), dict):
            return found
    return {}
