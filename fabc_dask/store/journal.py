"""The one way that a job remembers what it has finished: numbered, immutable files of JSON lines."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder

LINES_PER_RECORD = 5_000
RECORDS_AT_ONCE = 8

# Gives the present form of a line that has no right checksum, if it is of an earlier format.
Upgrade = Callable[[bytes], bytes | None]

_CHECKSUM = b',"crc":"%08x"}'
_CHECKSUM_BYTES = len(_CHECKSUM % 0)
_encode = json.JSONEncoder(separators=(",", ":")).encode


def encode(entry: Mapping[str, Any]) -> bytes:
    """One line of JSON, whose last member is a checksum of the rest. `entry` must not be empty."""
    body = _encode(entry).encode()[:-1]
    return body + _CHECKSUM % zlib.crc32(body)


def decode(line: bytes | str) -> Any:
    entry = json.loads(line)
    del entry["crc"]
    return entry


def is_whole(line: bytes) -> bool:
    return line[-_CHECKSUM_BYTES:] == _CHECKSUM % zlib.crc32(line[:-_CHECKSUM_BYTES])


class Journal:
    """The records of one kind in an output folder. A later line overrules an earlier one.

    Each record is created exclusively under the next number. So once a new job has written one, a stale
    job cannot write again.
    """

    def __init__(self, folder: Folder, kind: str, upgrade: Upgrade = lambda _: None) -> None:
        self.folder, self.kind, self.key, self._upgrade = folder, kind, f"{JOB}/{kind}", upgrade
        self.upgraded = False
        stems = (name.removesuffix(".jsonl") for name in folder.names(self.key))
        self.numbers = sorted(int(stem) for stem in stems if stem.isdecimal())
        # The records that reading found to be missing or damaged. What they said is to be done again.
        self.damaged: set[str] = set()

    @property
    def next_number(self) -> int:
        return self.numbers[-1] + 1 if self.numbers else 0

    def lines(self, since: int = 0) -> Iterator[bytes]:
        """The whole lines of the records from the number `since`, oldest first."""
        numbers = [number for number in self.numbers if number >= since]
        lost = set(range(min(numbers, default=0), max(numbers, default=0))).difference(numbers)
        self.damaged.update(map(self.record, lost))
        for start in range(0, len(numbers), RECORDS_AT_ONCE):
            keys = list(map(self.record, numbers[start : start + RECORDS_AT_ONCE]))
            for key, record in zip(keys, self.folder.read_many(keys), strict=True):
                for line in record.splitlines() or [b""]:
                    if is_whole(line):
                        yield line
                    elif upgraded := self._upgrade(line):
                        self.upgraded = True
                        yield upgraded
                    else:
                        self.damaged.add(key)

    def append(self, lines: Iterable[bytes]) -> None:
        for some in batched(lines, LINES_PER_RECORD, strict=False):
            if not self.folder.create(self.record(self.next_number), b"\n".join(some)):
                raise FabcError(f"another job has written to {self.folder.url}")
            self.numbers.append(self.next_number)

    def rewrite(self, lines: Iterable[bytes]) -> None:
        """Replace all records by `lines`, which restate all that still holds, and are at least one.

        The oldest record goes first, so an interruption never revives what a later one overruled.
        """
        earlier = len(self.numbers)
        self.append(lines)
        for number in self.numbers[:earlier]:
            self.folder.remove(self.record(number))
        del self.numbers[:earlier]
        self.damaged, self.upgraded = set(), False

    def record(self, number: int) -> str:
        return f"{self.key}/{number:09d}.jsonl"
