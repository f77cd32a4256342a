"""Rows that wait for a worker, on disk."""

import json
import sqlite3
import uuid
from collections.abc import Iterable
from itertools import islice

from fabc_dask.store.ledger import Row

FIRST_ROWS = 5_000
# For each row that is handed out, this many are drawn, so that the total is soon known.
READ_AHEAD = 16


class Backlog:
    """Draws rows from a slow source, such as a listing, ahead of handing them out."""

    def __init__(self, sql: sqlite3.Connection, rows: Iterable[Row]) -> None:
        self._sql, self._source, self._table = sql, iter(rows), f"backlog_{uuid.uuid4().hex}"
        self.drawn, self.taken, self.is_complete = 0, 0, False
        sql.execute(f"CREATE TABLE {self._table} (number INTEGER PRIMARY KEY, line TEXT)")
        self._draw(FIRST_ROWS)

    def __len__(self) -> int:
        return self.drawn - self.taken

    def take(self, count: int) -> list[str]:
        """The next rows, each as a line of JSON."""
        if not self.is_complete and self.drawn < FIRST_ROWS // 2 + READ_AHEAD * (self.taken + count):
            self._draw(FIRST_ROWS)
        query = f"SELECT line FROM {self._table} WHERE number >= ? ORDER BY number LIMIT ?"
        lines = [line for (line,) in self._sql.execute(query, (self.taken, count))]
        self.taken += len(lines)
        return lines

    def _draw(self, count: int) -> None:
        lines = list(map(json.dumps, islice(self._source, count)))
        self._sql.executemany(f"INSERT INTO {self._table} VALUES (?, ?)", enumerate(lines, self.drawn))
        self.drawn += len(lines)
        self.is_complete = len(lines) < count
