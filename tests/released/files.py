"""What release 0.1.0 wrote. `write.py` says how each folder came about."""

import io
import lzma
import tarfile
from functools import cache
from pathlib import Path

WRITTEN_AT = "/tmp/fabc-released"


@cache
def _archive():
    return lzma.decompress(Path(__file__).with_name("written.tar.xz").read_bytes())


def unpack(folder, moved=False):
    """Unless `moved`, the paths in the records are changed as if the files had been written in `folder`."""
    with tarfile.open(fileobj=io.BytesIO(_archive())) as tar:
        tar.extractall(folder, filter="data")
    for record in () if moved else [*folder.rglob("*.jsonl"), *folder.glob("*/run.json")]:
        record.write_text(record.read_text().replace(WRITTEN_AT, folder.as_posix()))
    return folder
