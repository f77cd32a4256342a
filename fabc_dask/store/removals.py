"""What was withdrawn from an output, as salted hashes, so that later jobs leave it out."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.journal import decode, encode, is_whole
from fabc_dask.store.ledger import Row

REMOVALS = f"{JOB}/removed.json"
# Says that there is such a record, so that its loss is noticed.
WITNESS = f"{JOB}/has-removals"


class Removals:
    """Hashes of the removed pixels, of their files' addresses, and of the cells that selected them."""

    def __init__(self, folder: Folder, column_key: Callable[[str], str]) -> None:
        """`column_key` gives the one spelling of a manifest's column."""
        self._folder, self.column_key = folder, column_key
        self._saved = folder.read(REMOVALS)
        if not is_whole(self._saved) if self._saved is not None else folder.exists(WITNESS):
            raise FabcError(
                f"{folder / REMOVALS} is missing or damaged, so withdrawn photographs could come back: "
                f"restore it from a backup, or delete it and {WITNESS} and then remove them again"
            )
        record = decode(self._saved) if self._saved else {}
        self._salt: str = record.get("salt") or secrets.token_hex(16)
        self._hashes = set(record.get("hashes", ()))
        self._selectors = set(map(tuple, record.get("selectors", ())))  # The columns of each `--where`.
        self.unfinished: bool = record.get("unfinished", False)

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def add_file(self, row: Row) -> None:
        self._hashes.update([self._hash("url", row["url"]), self._hash("file", row["url"], row["stamp"])])
        if digest := row.get("values", {}).get("digest") or row.get("was"):
            self._hashes.add(self._hash("pixels", digest))

    def add_cells(self, cells: Mapping[str, str]) -> None:
        self._selectors.add(columns := tuple(sorted(map(self.column_key, cells))))
        self._hashes.add(self._cells_hash(columns, cells))

    def bar_cells(self, cells: Mapping[str, str], *, lift: bool) -> bool:
        """Whether a line with these cells is to be left out. With `lift` it never is, now or later."""
        return self._bar({self._cells_hash(columns, cells) for columns in self._selectors}, lift)

    def bar_file(self, row: Row, *, unreadable: bool, digest: str | None = None, lift: bool) -> bool:
        """The same for a file. Another may take its address, so that counts only if nothing can be read."""
        if not self._hashes:
            return False
        signs = {self._hash("pixels", digest)}
        if lift or not row["stamp"].endswith(":"):
            signs.add(self._hash("file", row["url"], row["stamp"]))
        if lift or unreadable:
            signs.add(self._hash("url", row["url"]))
        return self._bar(signs, lift)

    def _bar(self, signs: set[str], lift: bool) -> bool:
        if lift:
            self._hashes -= signs
        return not self._hashes.isdisjoint(signs)

    def save(self) -> None:
        record = {"salt": self._salt, "hashes": sorted(self._hashes), "selectors": sorted(self._selectors)}
        data = encode({**record, "unfinished": self.unfinished})
        if data != self._saved and (self._saved or self._hashes):
            self._folder.write(REMOVALS, data)
            self._folder.write(WITNESS, b"")
            self._saved = data

    def _cells_hash(self, columns: tuple[str, ...], cells: Mapping[str, str]) -> str:
        given = {self.column_key(name): fold_cell(cell) for name, cell in cells.items()}
        return self._hash("cells", columns, [given.get(column) for column in columns])

    def _hash(self, *data: object) -> str:
        return hashlib.blake2b(json.dumps(data).encode(), key=self._salt.encode(), digest_size=12).hexdigest()


def fold_cell(cell: str) -> str:
    return cell.strip().casefold()
