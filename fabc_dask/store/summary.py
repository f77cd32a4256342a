"""summary.csv, which replaces only itself."""

import hashlib
from collections.abc import Iterable
from tempfile import TemporaryFile

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder

SUMMARY = "summary.csv"
# The hashes of the latest summary, and of the one that it was about to replace.
WRITTEN = f"{JOB}/summaries.json"
SHARE_POOR = "share_poor"
_BLOCK = 2**22


def check_summary_is_ours(folder: Folder) -> list[str]:
    """Refuse a file that was edited or is another's. Return the hash of ours, if there is one."""
    if not folder.exists(SUMMARY):
        return []
    with folder.reading(SUMMARY) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    if digest not in (folder.read_json(WRITTEN) or ()):
        raise FabcError(f"{folder / SUMMARY} has been edited, or was written by something else: move it away")
    return [digest]


def write_summary(folder: Folder, parts: Iterable[bytes]) -> None:
    with TemporaryFile() as file:
        digest = hashlib.sha256()
        for part in parts:
            file.write(part)
            digest.update(part)
        folder.write_json(WRITTEN, [digest.hexdigest(), *check_summary_is_ours(folder)])
        file.seek(0)
        folder.write(SUMMARY, iter(lambda: file.read(_BLOCK), b""))


def remove_summary(folder: Folder) -> None:
    """Also if it was edited, since it still names the patients. Another file of that name stays."""
    if folder.exists(WRITTEN) and folder.exists(SUMMARY):
        with folder.reading(SUMMARY) as file:
            is_ours = SHARE_POOR.encode() in file.read(_BLOCK)
        if is_ours:
            folder.remove(SUMMARY)
    folder.remove(WRITTEN)
