"""Let content decide what a stamp cannot: whether a file is as it was, another row's, or withdrawn."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.runtime.batch.inputs import is_gone, is_renamed, moved_folder
from fabc_dask.runtime.batch.plan import Plan, size_of
from fabc_dask.runtime.progress import logger
from fabc_dask.store import urls
from fabc_dask.store.journal import decode
from fabc_dask.store.layout import relocated
from fabc_dask.store.ledger import Look, Row

FILES_NAMED = 3
_SAID = {
    "restored": "missing or damaged, and made again (%d): %s",
    "lost": "missing or damaged, and being made again (%d): %s",
    "edited": "edited, and kept (%d): %s",
}
# A row whose file may be somewhere else now: it has changed, or this job has not come across it.
_MAY_HAVE_LEFT = """digest IS NOT NULL AND status IN ('ok', 'failed') AND (
    +id IN (SELECT id FROM waiting WHERE changed) OR +url NOT IN (SELECT url FROM listed WHERE NOT absent))"""


class Recognition:
    """Have the workers do `looks`, give each answer to `note`, and then call `conclude`."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.ledger, self.sql = plan, plan.ledger, plan.sql
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)
        self.sql.create_function("size_of", 1, size_of, deterministic=True)
        self.sql.create_function("base_name", 1, urls.base_name, deterministic=True)

    def looks(self) -> Iterator[Row]:
        """The files to read and the outputs to check. A new file is read only if it could be a known one."""
        self.sql.execute("CREATE TABLE sizes (size PRIMARY KEY) WITHOUT ROWID")
        if self.ledger.scalar("SELECT 1 FROM waiting WHERE size IS NOT NULL"):
            self.sql.execute(
                f"INSERT OR IGNORE INTO sizes SELECT size_of(stamp) FROM rows WHERE {_MAY_HAVE_LEFT}"
            )
        query = "SELECT number, source, id, changed, suspect, size IS NOT NULL, size IN sizes FROM waiting"
        self.sql.execute(f"CREATE TABLE to_look_at AS {query}")
        for number, line, own, changed, suspect, readable, familiar in self.sql.execute(
            "SELECT * FROM to_look_at"
        ):
            source, row = json.loads(line or "null"), self._row(own)
            is_new = readable and (row is None or row["status"] != "ok")
            named = is_new and self.plan.layout.goes_by_name and not row and self.ledger.get(source["name"])
            read = bool(changed or (is_new and (familiar or named or self.plan.removals)))
            if read and (before := self._before_renaming(source)):
                self._note_content(number, source, row, {"digest": before["values"]["digest"]}, before)
                read = False
            if read or suspect:
                yield {
                    **(source or self.ledger.find("id", own)[0]),
                    "look": Look(number=number, read=read, row=row if suspect else None),
                }

    def note(self, answer: Row) -> None:
        look = answer["look"]
        if (row := look["row"]) and "verdicts" in look:
            for key, verdict in look["verdicts"].items():
                self._counts[verdict] += 1
                self._examples[verdict] = [*self._examples[verdict], key][:FILES_NAMED]
                if verdict == "lost":
                    self.sql.execute("REPLACE INTO lost VALUES (?, ?)", (row["id"], key))
            looked = self.plan.layout.with_verdicts(self.ledger.find("id", row["id"])[0], look["verdicts"])
            self.ledger.put(
                looked if "lost" in look["verdicts"].values() else {**looked, "outputs": look["outputs"]}
            )
        if look["read"]:
            own = self.ledger.scalar("SELECT id FROM waiting WHERE number = ?", look["number"])
            self._note_content(look["number"], answer, self._row(own), look.get("content", {}))

    def conclude(self) -> None:
        """Say what was found, and let each row follow its file."""
        for verdict, number in self._counts.items():
            examples = ", ".join(self._examples[verdict]) + ", ..." * (number > FILES_NAMED)
            logger.warning(_SAID[verdict], number, examples)
        self.sql.execute("CREATE TABLE moves (number INTEGER PRIMARY KEY, id UNIQUE, line, name)")
        if self.ledger.scalar("SELECT 1 FROM waiting WHERE digest IS NOT NULL AND NOT same"):
            self._match_by_content()
            self._match_by_place()
        if self.plan.layout.goes_by_name:
            self._match_by_name()
        if self.ledger.scalar("SELECT 1 FROM moves"):
            self._move()
        query = "SELECT id FROM waiting JOIN listed ON url = json_extract(source, '$.url') WHERE barred"
        for (own,) in self.sql.execute(query).fetchall():  # A withdrawn photograph has replaced theirs.
            if (row := self._row(own)) and row["status"] != "removing":
                self.ledger.put({**row, "status": "dropping"})

    def _row(self, number: int | None) -> Row | None:
        return None if number is None else self.ledger.find("id", number)[0]

    def _before_renaming(self, source: Row) -> Row | None:
        """The row of this very file, if only a folder above it has been renamed. Nothing need be read."""
        rows = self.ledger.find("stamp", source["stamp"], 1)
        return next((row for row in rows if row["status"] == "ok" and is_renamed(row, source)), None)

    def _note_content(
        self, number: int, source: Row, row: Row | None, content: dict[str, Any], before: Row | None = None
    ) -> None:
        digest, removals = content.get("digest"), self.plan.removals
        unreadable = not content and row is None
        if removals.bar_file(source, unreadable=unreadable, digest=digest, lift=self.plan.readmit):
            self.plan.leave_out(source)
            return
        same = row is not None and before is None and _has_content(row, content)
        if row and same and row["stamp"] != source["stamp"]:
            self.ledger.put({**self.ledger.find("id", row["id"])[0], "stamp": source["stamp"]})
        entry = (json.dumps(before["values"] if before else content), digest, same, number)
        self.sql.execute("UPDATE waiting SET content = ?, digest = ?, same = ? WHERE number = ?", entry)

    def _arrivals(self) -> Iterator[tuple[int, Row, str]]:
        """The files that have been read, and whose pixels no row has been found for."""
        query = """SELECT number, source, waiting.digest FROM waiting LEFT JOIN rows USING (id)
            WHERE number > ? AND waiting.digest IS NOT rows.digest AND waiting.digest IS NOT NULL
            AND number NOT IN (SELECT number FROM moves) ORDER BY number LIMIT 1"""
        number = -1
        while found := self.sql.execute(query, (number,)).fetchone():
            number, line, digest = found
            yield number, json.loads(line), digest

    def _match_by_content(self) -> None:
        """Among copies, prefer the row with the same inode, and then the one with the same file name."""
        self.sql.create_function("version", 1, _version, deterministic=True)
        self.sql.executescript(
            f"""CREATE TABLE vacant (id INTEGER PRIMARY KEY, digest, version, base);
            INSERT INTO vacant SELECT id, digest, version(stamp), base_name(url) FROM rows
                WHERE +digest IN (SELECT digest FROM waiting WHERE NOT same) AND {_MAY_HAVE_LEFT}
                AND NOT EXISTS (SELECT 1 FROM waiting WHERE id = rows.id AND digest = rows.digest);
            CREATE INDEX vacant_version ON vacant (digest, version);
            CREATE INDEX vacant_base ON vacant (digest, base)"""
        )
        for preferred in ("version = :version", "base = :base", "1"):
            for number, source, digest in self._arrivals():
                wanted = {"version": _version(source["stamp"]), "base": urls.base_name(source["url"])}
                query = f"SELECT id FROM vacant WHERE digest = :digest AND {preferred} LIMIT 1"
                while found := self.sql.execute(query, {"digest": digest, **wanted}).fetchone():
                    self.sql.execute("DELETE FROM vacant WHERE id = ?", found)
                    [row] = self.ledger.find("id", *found)
                    changed = self.ledger.scalar("SELECT 1 FROM waiting WHERE id = ? AND changed", *found)
                    if changed or is_renamed(row, source) or is_gone(row):
                        self._match(number, row)
                        break

    def _match_by_place(self) -> None:
        """A file that has changed while its folder moved keeps its row."""
        moved = "SELECT line, json_extract(source, '$.url') FROM moves JOIN waiting USING (number)"
        folders = dict(moved_folder(decode(line)["url"], url) for line, url in self.sql.execute(moved))
        query = """SELECT number, source FROM waiting WHERE id IS NULL AND size IS NOT NULL
            AND number NOT IN (SELECT number FROM moves) ORDER BY number"""
        self.sql.execute(f"CREATE TABLE unmatched AS {query}")
        for number, line in self.sql.execute("SELECT * FROM unmatched"):
            url = json.loads(line)["url"]
            earlier = (folders[new] + url[len(new) :] for new in urls.ancestry(url) if new in folders)
            rows = (row for old in earlier for row in self.ledger.find("url", old) if self._is_free(row))
            if row := next(filter(is_gone, rows), None):
                self._match(number, row)

    def _match_by_name(self) -> None:
        """Where a name stands for one image, give a row to the file of its name, or refuse that file."""
        query = """SELECT number, source, digest FROM waiting WHERE id IS NULL
            AND number NOT IN (SELECT number FROM moves)"""
        for number, line, digest in self.sql.execute(query).fetchall():
            source = json.loads(line)
            row = self.ledger.get(source["name"])
            if row is None or row["status"] in ("dropping", "removing") or self._is_matched(row):
                continue
            if not self._is_free(row) or row.get("values", {}).get("digest") not in (None, digest):
                raise FabcError(
                    f"{self.ledger.folder.url} already holds {row['name']} from {row['url']}, and "
                    f"{source['url']} is another image of that name: use another store"
                )
            self._match(number, row)

    def _is_matched(self, row: Row) -> bool:
        return bool(self.ledger.scalar("SELECT 1 FROM moves WHERE id = ?", row["id"]))

    def _is_free(self, row: Row) -> bool:
        is_there = self.ledger.scalar("SELECT 1 FROM listed WHERE url = ? AND NOT absent", row["url"])
        return not is_there and not self._is_matched(row) and row["status"] not in ("dropping", "removing")

    def _match(self, number: int, row: Row) -> None:
        """The row will have the name that the file's own row has, if there is one."""
        name = "SELECT name FROM waiting JOIN rows USING (id) WHERE number = ?1"
        self.sql.execute(
            f"INSERT INTO moves SELECT ?1, id, line, ({name}) FROM rows WHERE id = ?2", (number, row["id"])
        )

    def _move(self) -> None:
        sql = self.sql
        replaced = (
            "+id IN (SELECT waiting.id FROM waiting JOIN moves USING (number) EXCEPT SELECT id FROM moves)"
        )
        sql.execute(f"CREATE TABLE replaced AS SELECT id FROM rows WHERE {replaced}")
        for displaced in self.ledger.select("+id IN replaced"):
            self.ledger.put({**displaced, "status": "dropping"})
        sql.executescript(
            """DELETE FROM rows WHERE id IN (SELECT id FROM moves);
            UPDATE waiting SET id = NULL WHERE id IN (SELECT id FROM moves)"""
        )
        query = """SELECT number, line, name, source, content, cells, origin FROM moves
            JOIN waiting USING (number) JOIN listed ON url = json_extract(source, '$.url')
            ORDER BY name IS NULL, number"""
        sql.execute(f"CREATE TABLE to_move AS {query}")
        for number, line, name, listed, content, cells, origin in sql.execute("SELECT * FROM to_move"):
            row: Row = decode(line)
            source: Row = json.loads(listed)
            same = _has_content(row, json.loads(content or "{}"))
            name = self.plan.free_name({**source, "name": name or source["name"]})
            if name != row["name"]:
                row.update(relocated(row, name, row["slot"]))
            row["url"], row["stamp"] = source["url"], source["stamp"] if same else ""
            self.ledger.forget_history()
            if origin:
                row["columns"], row["origin"] = json.loads(cells), origin
            self.ledger.put(row)
            sql.execute("UPDATE waiting SET id = ?, same = ? WHERE number = ?", (row["id"], same, number))
        moves = self.ledger.scalar("SELECT count(*) FROM moves")
        logger.info("rows that have followed their files to another place: %d", moves)


def _has_content(row: Row, content: dict[str, Any]) -> bool:
    values = row.get("values", {})
    return row["status"] == "ok" and bool(content) and all(values.get(k) == v for k, v in content.items())


def _version(stamp: str) -> str:
    """The inode or the ETag."""
    return stamp.partition(" ")[0].rpartition(":")[2]
