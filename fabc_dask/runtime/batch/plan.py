"""Compare a listing with the ledger, to find what is new, changed, failed or merely moved."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.store.ledger import Ledger, Row, encode

WITNESSES = 5


class Plan:
    """Marks work as pending in the ledger, in memory. Nothing is saved if the listing is refused."""

    def __init__(self, ledger: Ledger, listing: Iterable[Row], digest_of: Callable[[Row], str]) -> None:
        self.ledger = ledger
        self.slots: dict[str, int] = {}  # Of every image listed.
        self.todo: deque[bytes] = deque()  # Encoded rows.
        self.refused: list[str] = []  # Failed by the listing itself.
        self.resumes = False  # Whether an earlier job stopped with some of this work pending.
        self._moves: dict[tuple[str, str], list[tuple[Row, Row]]] = defaultdict(list)
        for row in listing:
            self._add(row)
        for (old_root, new_root), witnesses in self._moves.items():
            self._check_move(old_root, new_root, witnesses, digest_of)
        self._withdraw_folders()

    def _add(self, row: Row) -> None:
        name, old = row["name"], self.ledger.get(row["name"])
        if old is not None and name in self.slots:
            raise FabcError(f"two inputs are both named {name}: {old['url']} and {row['url']}")
        row["slot"] = self.slots[name] = len(self.ledger) if old is None else old["slot"]
        if old is not None and old["status"] == "ok":
            if "error" in row and row["stamp"] in ("", old["stamp"]):  # Gone, but a manifest names it.
                self.ledger.put({**old, "columns": row["columns"]})
                return
            if old["url"] != row["url"]:
                self._note_move(old, row)
            if old["stamp"] == row["stamp"]:
                self.ledger.put({**old, **row})
                return
        row["status"] = "failed" if "error" in row else "pending"
        if "error" in row:
            self.refused.append(name)
        else:
            self.todo.append(encode(row))
        self.resumes |= old is not None and old["status"] == "pending"
        self.ledger.put(row)

    def _withdraw_folders(self) -> None:
        """A folder that could not be listed has a failed row, until its images have their own."""
        unlisted = (json.loads(line) for name, line in self.ledger.lines.items() if name not in self.slots)
        folders = {row["name"]: row for row in unlisted if row["status"] == "failed" and not row["stamp"]}
        for name in self.slots if folders else ():
            while name := name.rpartition("/")[0]:
                if name in folders:
                    self.ledger.put(folders.pop(name) | {"status": "withdrawn", "error": ""})

    def _note_move(self, old: Row, new: Row) -> None:
        """Keep a fair sample of the images that have moved between each two places."""
        was, now = old["url"].split("/"), new["url"].split("/")
        while was and was[-1:] == now[-1:]:
            del was[-1], now[-1]
        witnesses = self._moves["/".join(was), "/".join(now)]
        witnesses.append((old, new))
        witnesses.sort(key=lambda pair: zlib.crc32(ascii(pair[0]["name"]).encode()))
        del witnesses[WITNESSES:]

    def _check_move(
        self, old_root: str, new_root: str, witnesses: list[tuple[Row, Row]], digest_of: Callable[[Row], str]
    ) -> None:
        """An archive that has moved keeps its pixels. Another one with the same file names does not."""

        def differs(old: Row, new: Row) -> bool:
            try:
                return digest_of(new) != old["values"]["digest"]
            except ImageError:
                return True

        different = [old["name"] for old, new in witnesses if differs(old, new)]
        if 2 * len(different) > len(witnesses):
            raise FabcError(
                f"{self.ledger.folder.url} already holds {different[0]} from {old_root}, and {new_root} has "
                "another image of that name. Use another output, or give a folder that contains both"
            )
