"""Claim a job's output folder."""

import json
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.runtime.progress import watched_by
from fabc_dask.store import urls
from fabc_dask.store.folder import JOB, PARTIAL, Folder
from fabc_dask.store.lease import WRITING, Lease, hold
from fabc_dask.store.result_files import NEW_NAMES
from fabc_dask.store.settings import SETTINGS, read_settings


@contextmanager
def claim_output(
    folder: Folder,
    command: str,
    settings: Mapping[str, Any],
    needs: Collection[str] | None = None,
    remeasure: bool = False,
) -> Iterator[Lease]:
    """Hold the lease on an output that is new, or was made with the same settings.

    In a new output, the names in `needs` must be free. Without `needs`, the folder must be empty. Only to
    `remeasure` may its definitions be earlier ones.
    """
    encoded = json.dumps(settings, indent=1).encode()
    if read_settings(folder) is None:
        _refuse_what_is_in_the_way(folder, command, needs, unless=SETTINGS)  # A rival may have just begun.
        folder.create(SETTINGS, encoded)
    earlier = read_settings(folder) or {}
    if earlier.get("output") == settings["output"] and earlier["format"] > settings["format"]:
        raise FabcError(f"{folder.url} has format {earlier['format']}, which is newer: upgrade fabc-dask")
    for name, value in settings.items():
        if name not in ("format", "definitions") and earlier.get(name) != value:
            raise FabcError(
                f"{folder.url} was made with another {name} setting ({earlier.get(name)}, not {value}): "
                "repeat that one, or choose another output"
            )
    if not remeasure and earlier.get("definitions") != settings.get("definitions"):
        raise FabcError(other_definitions(folder, command))
    if settings.get("definitions") and not earlier.get("definitions"):
        _refuse_what_is_in_the_way(folder, command, NEW_NAMES)
    with hold(folder, WRITING, command) as lease, watched_by(lease):
        if folder.read(SETTINGS) != encoded:  # From here on, an earlier release refuses the folder.
            folder.write(SETTINGS, encoded)
        folder.remove(PARTIAL)
        yield lease


def other_definitions(folder: Folder, command: str) -> str:
    again = f"`fabc segment --out {shlex.quote(urls.printable(folder.url))} --remeasure`"
    return (
        f"{folder.url} was measured by another release's definitions, and a table never mixes them. "
        f"To measure its masks again, run {again if command == 'segment' else 'this with --remeasure'}"
    )


def _refuse_what_is_in_the_way(
    folder: Folder, command: str, needs: Collection[str] | None, unless: str | None = None
) -> None:
    names = [name for name in folder.names() if name != JOB and (not needs or name.lower() in needs)]
    if names and not (unless and folder.exists(unless)):
        raise FabcError(
            f"{folder / names[0]} was not written by `fabc {command}`: move it away, or choose another output"
        )
