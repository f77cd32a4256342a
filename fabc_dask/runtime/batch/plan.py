"""Compare a listing with the ledger: what is new, what may have changed, and what needs no work."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from fabc_dask.errors import FabcError
from fabc_dask.runtime.batch.inputs import is_copied_along, is_gone, is_same_file
from fabc_dask.runtime.progress import report_failure
from fabc_dask.sources.listing.inputs import PassedOver
from fabc_dask.store import urls
from fabc_dask.store.layout import Layout
from fabc_dask.store.ledger import NO_SLOT, Ledger, Row
from fabc_dask.store.removals import Removals

# Of the rows of this job's inputs.
LISTED = "+url IN (SELECT url FROM listed)"

_TABLES = """
-- Each file once, as it was first reached. One that is `absent` is named by a manifest, and is not there.
CREATE TABLE listed (url PRIMARY KEY, reached, cells, origin, absent, barred) WITHOUT ROWID;
CREATE TABLE passed_over (name, reason, url);
-- A listed `source`, or the `id` of a row, or both. It needs work unless it turns out to be `same`.
CREATE TABLE waiting (number INTEGER PRIMARY KEY, source, id, size, changed, suspect, content, digest, same);
CREATE INDEX waiting_id ON waiting (id);
CREATE TABLE lost (id INTEGER PRIMARY KEY, file);
"""


class Plan:
    """A row belongs to a file, however the file was reached. All that grows with the job is on disk."""

    def __init__(self, ledger: Ledger, layout: Layout, removals: Removals, readmit: bool) -> None:
        self.ledger, self.layout, self.removals, self.readmit = ledger, layout, removals, readmit
        self.sql = ledger.sql
        self.sql.executescript(_TABLES)
        self._manifests: dict[str, list[str]] = {}  # The columns of each one in this job.
        self._ids, self._slots = (count(ledger.next_free(key)) for key in ("id", "slot"))
        self._stamp_of = _output_stamps(ledger)

    @property
    def can_stream(self) -> bool:
        """Whether work may begin during the listing, because no file can be one that is known already."""
        begun = self.ledger.count("status != 'pending' OR moving IS NOT NULL OR line LIKE '%\"was\":%'")
        return not (begun or self.removals or self.layout.goes_by_name)

    def stream(self, listing: Iterable[Row | PassedOver]) -> Iterator[Row]:
        """Yield each file's pending row as it is listed."""
        for source, rows in self._each_once(listing):
            for row in rows:
                yield from self._begin(source, row)
            if not rows:
                yield from self._begin(source, None)

    def compare(self, listing: Iterable[Row | PassedOver]) -> None:
        """Note which of the listed files, and which of all rows' outputs, are not as recorded."""
        for source, rows in self._each_once(listing):
            for row in rows:
                self._meet(row, source)
            if not rows:
                self._wait(source, None)

    def see_to_unlisted(self, locate: Callable[[Row], Row | None]) -> None:
        """Rows of earlier inputs stay, and are repaired too. A failure goes once its cause has."""
        for row in self.ledger.select(f"NOT {LISTED} AND status != 'removing'"):
            if "values" not in row and self._is_outdated(row):
                self.ledger.put({**row, "status": "dropping"})
                continue
            columns = self._manifests.get(row.get("origin", ""), row["columns"])
            row = self.with_cells(
                row, {name: cell for name, cell in row["columns"].items() if name in columns}
            )
            if row["status"] == "ok":
                self._look_after(row)
            elif row["status"] == "pending" and "was" in row and (source := locate(row)):
                self._wait(source, row)

    def pending(self, locate: Callable[[Row], Row | None]) -> Iterator[Row]:
        """Yield the pending row of each file that still waits."""
        self._ids, self._slots = (count(self.ledger.next_free(key)) for key in ("id", "slot"))
        query = """SELECT source, id, file, cells, same FROM waiting LEFT JOIN lost USING (id)
            LEFT JOIN rows USING (id) LEFT JOIN listed ON listed.url = json_extract(source, '$.url')
            WHERE barred IS NOT 1 AND (file IS NOT NULL OR source IS NOT NULL AND NOT same
                OR status = 'ok' AND definitions IS NOT ?) ORDER BY number"""
        self.sql.execute(f"CREATE TABLE to_do AS {query}", (self.layout.definitions,))
        for line, number, lost, cells, same in self.sql.execute("SELECT * FROM to_do"):
            row = None if number is None else next(iter(self.ledger.find("id", number)), None)
            if source := json.loads(line) if line else row and locate(row):
                source["columns"] = json.loads(cells) if cells else {}
                if (same and not lost) or (row and "remeasure" in row and row["stamp"] == source["stamp"]):
                    source["remeasure"] = True
                yield from self._begin(source, row)
            elif row:  # Its values and other files stay.
                cause = f"{lost} is lost" if lost else "it has to be measured again"
                error = f"{cause}, and the photograph is not among the inputs"
                self.ledger.put({**row, "status": "failed", "error": error})
                report_failure(row["name"], error)

    def with_cells(self, row: Row, cells: dict[str, str], origin: str | None = None) -> Row:
        """The row with other cells, of which the records then keep no trace."""
        if list(cells.items()) == list(row["columns"].items()) and origin in (None, row.get("origin")):
            return row
        if not row["columns"].items() <= cells.items():
            self.ledger.forget_history()
        row = {**row, "columns": cells}
        if origin:
            row["origin"] = origin
        self.ledger.put(row)
        return row

    def leave_out(self, source: Row) -> None:
        self.removals.add_file(source)  # So that it is left out however it is reached, and without reading.
        self.sql.execute("UPDATE listed SET barred = 1 WHERE url = ?", (source["url"],))

    def pass_over(self, name: str, reason: str, url: str = "") -> None:
        self.sql.execute("INSERT INTO passed_over VALUES (?, ?, ?)", (name, reason, url))

    def free_name(self, source: Row) -> str:
        """The listing's name or, if a row has that, the name after as much of its path as tells it apart."""

        def is_free(name: str) -> bool:
            return not self.ledger.count("name = ? AND +status NOT IN ('dropping', 'removing')", name)

        if is_free(name := source["name"]):
            return name
        above = urls.parts(source["url"])[: -len(name.split("/"))]
        longer = ("/".join([*above[-length:], name]) for length in range(1, len(above) + 1))
        return next(filter(is_free, longer), None) or next(filter(is_free, (f"{n}/{name}" for n in count(2))))

    def _each_once(self, listing: Iterable[Row | PassedOver]) -> Iterator[tuple[Row, list[Row]]]:
        """Yield each file that is not withdrawn, with its row. A released folder may have two for it."""
        for source in listing:
            if isinstance(source, PassedOver):
                self.pass_over(*source)
                continue
            reached = urls.printable(source.get("parts", {}).get("photograph", source["url"]))
            rows = self.ledger.find("url", source["url"]) or self._at_another_address(source)
            if origin := source.get("origin"):
                if origin not in self._manifests and origin != "DataFrame":  # Each of those stands alone.
                    self._manifests[origin] = list(source["columns"])
                rows = [self.with_cells(row, self._all_cells(source), origin) for row in rows]
            entry = (source["url"], reached, json.dumps(source["columns"]), origin, _is_absent(source))
            is_new = self.sql.execute(
                "INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?, 0)", entry
            ).rowcount
            if self._is_withdrawn(source, rows):
                self.leave_out(source)
            elif is_new:
                yield source, rows
            else:
                self._repeat(source, reached)

    def _at_another_address(self, source: Row) -> list[Row]:
        for row in self.ledger.find("stamp", source["stamp"], 1) if source["stamp"] else ():
            if is_same_file(row, source):  # Another mount, or another letter case where that is ignored.
                source["url"] = row["url"]
                return [row]
        for row in self.ledger.find("name", source["name"], 1):
            is_listed = self.ledger.scalar("SELECT 1 FROM listed WHERE url = ?", row["url"])
            if not is_listed and is_copied_along(row, source, self.ledger.folder):
                row["url"] = source["url"]
                self.ledger.put(row)
                self.ledger.forget_history()
                return [row]
        return []

    def _all_cells(self, source: Row) -> dict[str, str]:
        """A file's cells from all the manifests so far, which must agree."""
        cells = json.loads(
            self.ledger.scalar("SELECT cells FROM listed WHERE url = ?", source["url"]) or "{}"
        )
        for name, cell in source["columns"].items():
            if cells.setdefault(name, cell) != cell:
                raise FabcError(f"{source['name']} is listed twice, with different cells under {name!r}")
        return cells

    def _repeat(self, source: Row, reached: str) -> None:
        if source.get("origin"):
            cells = json.dumps(self._all_cells(source))
            self.sql.execute("UPDATE listed SET cells = ? WHERE url = ?", (cells, source["url"]))
        elif reached != self.ledger.scalar("SELECT reached FROM listed WHERE url = ?", source["url"]):
            self.pass_over(source["name"], "a file that is read under another name", source["url"])

    def _is_withdrawn(self, source: Row, rows: list[Row]) -> bool:
        if self.removals.bar_cells(source["columns"], lift=self.readmit):
            for row in rows:  # A corrected line has shown whose photograph this is.
                self.ledger.put({**row, "status": "removing"})
            return True
        return not rows and self.removals.bar_file(source, unreadable="error" in source, lift=self.readmit)

    def _meet(self, row: Row, source: Row) -> None:
        # A stamp that ends in a colon says nothing of the content.
        same_stamp = row["stamp"] == source["stamp"] and ": " not in f"{row['stamp']} "
        if "values" in row and "error" in source and (same_stamp or _is_absent(source)):
            if row["status"] == "ok":
                self._look_after(row)
        elif row["status"] == "ok" and "error" not in source:
            self._look_after(row, source, changed=not same_stamp)
        elif not (row["status"] == "passed over" and same_stamp):
            self._wait(source, row)

    def _look_after(self, row: Row, source: Row | None = None, changed: bool = False) -> None:
        """A finished row waits if its file, its outputs or its definitions are not as they should be."""
        suspect = "moving" not in row and row.get("outputs") != self.layout.stamp(row, self._stamp_of)
        if changed or suspect or row["values"].get("definitions") != self.layout.definitions:
            self._wait(source, row, changed, suspect, same=not changed)

    def _wait(
        self,
        source: Row | None,
        row: Row | None,
        changed: bool = False,
        suspect: bool = False,
        same: bool = False,
    ) -> None:
        size = size_of(source["stamp"]) if source and "error" not in source else None
        entry = (source and json.dumps(source), row and row["id"], size, changed, suspect, same)
        self.sql.execute("INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, NULL, NULL, ?)", entry)

    def _is_outdated(self, row: Row) -> bool:
        """Whether an unlisted row without a result no longer stands for anything."""
        if origin := row.get("origin"):
            self.sql.execute(
                "CREATE INDEX IF NOT EXISTS listed_cells ON listed (cells) WHERE origin NOT NULL"
            )
            query = "SELECT 1 FROM listed WHERE cells = ? AND origin NOT NULL"
            signs = [origin in self._manifests, self.ledger.scalar(query, json.dumps(row["columns"]))]
            # Its manifest has been read again, or its line has been met with another path.
            return all(signs) or (any(signs) and (not row["stamp"] or is_gone(row)))
        start = urls.join(row["url"], "")  # A folder that could not be listed has images now.
        query = "SELECT 1 FROM listed WHERE url > ?1 AND url < ?1 || char(1114111)"
        return bool(self.ledger.scalar(query, start)) or is_gone(row)

    def _begin(self, source: Row, old: Row | None) -> Iterator[Row]:
        """Record a file as pending, and yield that row. One that the listing refuses fails at once."""
        row = source.copy()
        if old is None:
            row.update({"id": next(self._ids), "slot": next(self._slots), "name": self.free_name(source)})
        else:
            slot = next(self._slots) if old["slot"] == NO_SLOT else old["slot"]
            row.update({"id": old["id"], "slot": slot, "name": old["name"], "columns": old["columns"]})
            if "origin" in old:
                row["origin"] = old["origin"]
            if was := old.get("values", {}).get("digest") or old.get("was"):
                row["was"] = was
        row["status"] = "failed" if "error" in row else "pending"
        if row != old:
            self.ledger.put(row)
        if "error" not in row:
            yield row
            return
        if old and old["status"] != "failed":
            self.ledger.save()
            self.layout.erase(self.ledger.folder, row)
        report_failure(row["name"], row["error"])


def size_of(stamp: str) -> str:
    return stamp.partition(" ")[0].partition(":")[0]


def _is_absent(source: Row) -> bool:
    return not size_of(source["stamp"])


def _output_stamps(ledger: Ledger) -> Callable[[str], str]:
    """On remote storage, one listing answers for all files."""
    if not ledger.folder.is_remote:
        return ledger.folder.stamp
    ledger.sql.execute("CREATE TABLE outputs (key PRIMARY KEY, stamp) WITHOUT ROWID")
    ledger.sql.executemany("REPLACE INTO outputs VALUES (?, ?)", ledger.folder.stamps())
    return lambda key: ledger.scalar("SELECT stamp FROM outputs WHERE key = ?", key) or ""
