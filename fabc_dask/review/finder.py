"""Filter, search, sort and count the rows of a results table. Columns are read as they are asked for."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Lock
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile
from pydantic import BaseModel, ConfigDict, Field

from fabc_dask.errors import FabcError
from fabc_dask.review.columns import Numbers, Relation, Texts, flags, fold_one

SOURCE = "source"
SELECTIONS_KEPT, THREADS = 4, 4
_Text = Annotated[str, Field(max_length=1000)]
_BETWEEN_WORDS = "[ _/:=-]+"


class Query(BaseModel):
    """All conditions in `where` must hold, but of several values that a column is to equal, any will do."""

    model_config = ConfigDict(frozen=True)
    search: Annotated[str, Field(max_length=200)] = ""
    where: Annotated[tuple[tuple[_Text, Relation, _Text], ...], Field(max_length=50)] = ()
    sort: _Text = ""
    descending: bool = False


class Finder:
    """`given` are the manifests' columns, and `searched` those that a search looks in."""

    def __init__(self, file: Any, given: Collection[str], searched: Sequence[str]) -> None:
        plain = ParquetFile(file)
        self.total: int = plain.metadata.num_rows
        self.names: list[str] = plain.schema_arrow.names
        coded = [name for name in self.names if name != SOURCE and name not in given]
        # Each thread needs a reader of its own.
        self._reader = partial(ParquetFile, file, metadata=plain.metadata, read_dictionary=coded)
        self._given, self._lock = given, Lock()
        self.searched = [name for name in searched if name in self.names]
        self._columns: dict[str, Numbers | Texts] = {}
        self._changes: dict[int, Mapping[str, Any]] = {}
        self._selections: dict[object, np.ndarray] = {}

    def __getitem__(self, name: str) -> Numbers | Texts:
        if name not in self._columns:
            self.load([name])
        return self._columns[name]

    def load(self, names: Collection[str]) -> None:
        """Read columns side by side."""
        if unknown := set(names).difference(self.names):
            raise FabcError(f"the table has no column {min(unknown)!r}")
        if set(names) <= self._columns.keys():  # Then there is no need to wait for another's reading.
            return
        with self._lock, ThreadPoolExecutor(THREADS) as pool:
            missing = list(set(names).difference(self._columns))
            for name, column in zip(missing, pool.map(self._read, missing), strict=True):
                self._columns[name] = _with_changes(column, name, self._changes)

    def spreads(self, names: Sequence[str], chosen: np.ndarray) -> list[dict[str, Any]]:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda name: {"name": name, **self[name].spread(chosen)}, names))

    def prepare(self) -> None:
        """Do ahead of time what the first search, and the first sort by name, would take longest over."""
        self._search("\0")
        self._keys(Query(sort=SOURCE))

    def change(self, rows: Mapping[int, Mapping[str, Any]]) -> None:
        """Replace cells, by position and column."""
        with self._lock:
            self._changes.update(rows)
            self._columns = {name: _with_changes(each, name, rows) for name, each in self._columns.items()}
            self._selections = {}

    def position(self, source: str) -> int:
        column = self[SOURCE]
        assert isinstance(column, Texts)
        if (position := pc.index(column.labels, source).as_py()) < 0:
            raise FabcError(f"the table has no row {source!r}: it may have been renamed or removed")
        return position

    def select(self, query: Query) -> np.ndarray:
        """Whether each row matches."""
        kept, key = self._selections, (query.search, query.where)
        if (chosen := kept.get(key)) is None:
            chosen = self._search(query.search)
            equal: dict[str, np.ndarray] = {}
            for name, relation, text in query.where:
                column = self[name]
                try:
                    found = column.test(relation.replace("≠", "="), text)
                except FabcError as error:
                    raise FabcError(f"{name}: {error}") from None
                if relation == "=":
                    equal[name] = found | equal.get(name, False)
                else:
                    chosen &= ~found if relation == "≠" else found
            for found in equal.values():
                chosen &= found
            if len(kept) >= SELECTIONS_KEPT:
                kept.clear()
            kept[key] = chosen
        return chosen

    def page(self, query: Query, start: int, count: int) -> np.ndarray:
        """The positions of some matching rows, in order. Only they are sorted."""
        positions = np.flatnonzero(self.select(query))
        keys, end = self._keys(query)[positions], min(start + count, len(positions))
        if start >= end:
            return positions[:0]
        ordered = np.sort(keys)  # With vector instructions, as quick as a partition.
        low, high = ordered[start], ordered[end - 1]
        skipped = start - int(np.searchsorted(ordered, low))
        first = np.flatnonzero(keys == low)[skipped : skipped + count]
        between, last = np.flatnonzero((keys > low) & (keys < high)), np.flatnonzero(keys == high)[:count]
        parts = [first, between[np.argsort(keys[between], kind="stable")], *[last] * bool(high > low)]
        return positions[np.concatenate(parts)[: end - start]]

    def around(self, query: Query, position: int) -> dict[str, Any]:
        """Where a row stands among the matching ones, which it need not be one of, and its neighbours."""
        chosen, keys = self.select(query), self._keys(query)
        before = keys < keys[position]
        before[:position] |= keys[:position] == keys[position]
        earlier, later = np.flatnonzero(chosen & before)[::-1], np.flatnonzero(chosen & ~before)
        later = later[later != position]

        def name(positions: np.ndarray, pick: Any) -> str | None:
            return self[SOURCE].cells(positions[[pick(keys[positions])]])[0] if len(positions) else None

        return {
            "number": len(earlier) + 1 if chosen[position] else None,
            "matching": int(chosen.sum()),
            "previous": name(earlier, np.argmax),
            "next": name(later, np.argmin),
        }

    def _keys(self, query: Query) -> np.ndarray:
        """Empty cells go last either way."""
        if not query.sort:
            return np.zeros(self.total)
        keys = self[query.sort].keys
        return np.where(np.isnan(keys), np.inf, -keys if query.descending else keys)

    def _read(self, name: str) -> Numbers | Texts:
        # A name with a dot in it also selects the columns that start with it.
        cells = self._reader().read([name], use_threads=False)[name]
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            return Numbers(cells.cast(pa.float64()).to_numpy())
        return Texts.of(cells, distinct=name == SOURCE, may_be_numbers=name in self._given)

    def _search(self, text: str) -> np.ndarray:
        """The strictest reading that finds anything, as on the static page: see `search` in review.js."""
        if not (words := fold_one(text).split()):
            return np.ones(self.total, bool)
        found = self._phrase(words, whole=True)
        if not found.any() and len(words) > 1 and all(any(self._holding(word)) for word in words):
            found = ~found
            for word in words:
                found &= found.any() and self._phrase([word], whole=True)
        return found if found.any() else self._phrase(words, whole=False)

    def _phrase(self, words: list[str], *, whole: bool) -> np.ndarray:
        found = np.zeros(self.total, bool)
        for name, column in self._holding(words[-1]):
            heading = fold_one(name) if name in self._given else ""
            if all(word in heading or column.may_hold(word) for word in words[:-1]):
                pattern = "|".join(_patterns(words, heading, whole))
                found |= flags(pc.match_substring_regex(column.folded, pattern))[column.codes]
        return found

    def _holding(self, word: str) -> Iterator[tuple[str, Texts]]:
        for name in self.searched:
            if isinstance(column := self[name], Texts) and column.may_hold(word):
                yield name, column


def _patterns(words: list[str], heading: str, whole: bool) -> Iterator[str]:
    """The words in order in a cell, or the first of them at the end of its heading and the rest in it."""
    escaped = [re.escape(word) for word in words]
    start, end = (_boundary(words[0][0], "^"), _boundary(words[-1][-1], "$")) if whole else ("", "")
    yield start + _BETWEEN_WORDS.join(escaped) + end
    for split in range(1, len(words)) if heading else ():
        if pc.match_substring_regex(heading, start + _BETWEEN_WORDS.join(escaped[:split]) + "$").as_py():
            yield "^" + _BETWEEN_WORDS.join(escaped[split:]) + end


def _boundary(letter: str, edge: str) -> str:
    """A match never cuts a word or a number."""
    return rf"(?:{edge}|\PN)" if letter.isnumeric() else rf"(?:{edge}|\PL)" if letter.isalpha() else ""


def _with_changes(
    column: Numbers | Texts, name: str, rows: Mapping[int, Mapping[str, Any]]
) -> Numbers | Texts:
    cells = {position: row[name] for position, row in rows.items() if name in row}
    return column.changed(cells) if cells else column
