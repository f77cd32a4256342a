"""The latest row of each image: a journal, indexed on disk so that millions of rows need little memory."""

import sqlite3
import weakref
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, Literal, NotRequired, TypedDict

from fabc_dask.store.folder import Folder
from fabc_dask.store.journal import LINES_PER_RECORD, Journal, Upgrade, decode, encode
from fabc_dask.store.migrations import upgrade_row

ROWS_AT_ONCE = 1024
NO_SLOT = -1  # Of a file that has turned out to be no picture.
CACHE_KILOBYTES = 32_000

# What can be searched for, and where it is in a row.
_KEYS = {
    "url": "url",
    "name": "name",
    "stamp": "stamp",
    "slot": "slot",
    "status": "status",
    "digest": "values.digest",
    "moving": "moving.parked",
    "definitions": "values.definitions",
}
_FORGET = {"id": -1, "forget": True}


class Place(TypedDict):
    """Where a row's files were, before it got another name or slot."""

    name: str
    slot: int
    parked: bool  # They have left there.


class Look(TypedDict):
    """A question to a worker, and its answers. It is never recorded."""

    number: int
    read: bool  # Whether to find the file's `content`.
    row: Row | None  # The row whose outputs are to be checked.
    content: NotRequired[dict[str, Any]]
    verdicts: NotRequired[Mapping[str, str]]
    outputs: NotRequired[str]


class Row(TypedDict):
    """One file. It is recorded as pending before anything is written for it, and again afterwards."""

    name: str
    url: str  # The file's one spelling, without any password or signature.
    stamp: str  # Changes whenever the file may have. It starts with the size and a colon.
    columns: dict[str, str]  # What a manifest says about it. Correcting that needs no new work.
    origin: NotRequired[str]  # That manifest.
    parts: NotRequired[dict[str, Any]]  # What the task reads. Never recorded: a URL may hold a secret.
    error: NotRequired[str]
    id: NotRequired[int]  # Orders the tables, and never changes.
    slot: NotRequired[int]  # The place along the first axis of every array.
    status: NotRequired[Literal["pending", "ok", "failed", "passed over", "dropping", "removing"]]
    values: NotRequired[dict[str, Any]]  # What the task found.
    outputs: NotRequired[str]  # A stamp of the files that were written for it.
    was: NotRequired[str]  # Until it is done again: the digest of the pixels that those files show.
    remeasure: NotRequired[bool]  # Those files are sound, and only its definitions are outdated.
    moving: NotRequired[Place]
    look: NotRequired[Look]


class Ledger:
    """The rows of an output. Changes last once they are saved.

    The index is a temporary SQLite database, which has no name on the disk and ends with this object. So
    it cannot go stale, outlive a removal, or depend on the locks of a network file system.
    """

    def __init__(self, folder: Folder, kind: str, upgrade: Upgrade = upgrade_row) -> None:
        self.folder, self.journal = folder, Journal(folder, kind, upgrade)
        self.sql = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.sql.close)
        self._unsaved: list[bytes] = []
        keys = ", ".join(f"{key} AS (json_extract(line, '$.{path}')) STORED" for key, path in _KEYS.items())
        self.sql.executescript(
            f"""PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KILOBYTES};
            CREATE TABLE rows (id INTEGER PRIMARY KEY, line TEXT, {keys})"""
        )
        self._lines = self.sql.executemany(
            "REPLACE INTO rows (id, line) VALUES (json_extract(?1, '$.id'), ?1)",
            ((line.decode(),) for line in self.journal.lines()),
        ).rowcount
        for key in _KEYS.keys() - {"definitions"}:
            self.sql.execute(f"CREATE INDEX by_{key} ON rows ({key}) WHERE {key} IS NOT NULL")
        marks = self.sql.execute("DELETE FROM rows WHERE status IS NULL").rowcount
        self._must_forget = bool(marks and self._lines > 1) or self.journal.upgraded

    def __iter__(self) -> Iterator[Row]:
        return self.select()

    def select(self, where: str = "1", *arguments: object) -> Iterator[Row]:
        """The rows that meet an SQL condition, by `id`. They may be changed along the way."""
        query = f"""SELECT id, line FROM rows NOT INDEXED WHERE id > ? AND ({where})
            ORDER BY id LIMIT {ROWS_AT_ONCE}"""
        last = -1
        while some := self.sql.execute(query, (last, *arguments)).fetchall():
            yield from (decode(line) for _, line in some)
            last = some[-1][0]

    def find(self, key: str, value: object, limit: int = -1) -> list[Row]:
        """The rows that have a value, by `id`."""
        query = f"SELECT line FROM rows WHERE {key} = ? ORDER BY id LIMIT {limit}"
        return [decode(line) for (line,) in self.sql.execute(query, (value,))]

    def get(self, name: str) -> Row | None:
        return next(iter(self.find("name", name)), None)

    def count(self, where: str = "1", *arguments: object) -> int:
        return self.scalar(f"SELECT count(*) FROM rows WHERE {where}", *arguments)

    def scalar(self, query: str, *arguments: object) -> Any:
        return (self.sql.execute(query, arguments).fetchone() or [None])[0]

    def next_free(self, key: str) -> int:
        return self.scalar(f"SELECT coalesce(max({key}) + 1, 0) FROM rows WHERE {key} IS NOT NULL")

    def put(self, row: Row) -> None:
        line = encode({key: value for key, value in row.items() if key != "parts"})
        self.sql.execute("REPLACE INTO rows (id, line) VALUES (?, ?)", (row["id"], line.decode()))
        self._note(line)

    def drop(self, row: Row) -> None:
        self.sql.execute("DELETE FROM rows WHERE id = ?", (row["id"],))
        self._note(encode({"id": row["id"]}))
        self.forget_history()

    def forget_history(self) -> None:
        """Have the next `compact`, in this job or a later one, erase what rows used to say."""
        self._must_forget = True

    def save(self) -> None:
        if self._unsaved:
            self.journal.append([*self._unsaved, *[encode(_FORGET)] * self._must_forget])
            self._lines += len(self._unsaved)
            self._unsaved.clear()

    def compact(self) -> None:
        """Rewrite the records if they are damaged, must forget something, or are mostly history."""
        self.save()
        if self._must_forget or self.journal.damaged or self._lines > 3 * self.count() + LINES_PER_RECORD:
            lines = (line.encode() for (line,) in self.sql.execute("SELECT line FROM rows ORDER BY id"))
            self.journal.rewrite(chain([next(lines, encode(_FORGET))], lines))
            self._lines, self._must_forget = self.count(), False

    def _note(self, line: bytes) -> None:
        self._unsaved.append(line)
        if len(self._unsaved) >= LINES_PER_RECORD - 1:
            self.save()
