"""The files that belong to a row, and how they follow it when it is renamed, moved or dropped."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Literal

from fabc_dask.store.folder import CONCURRENT_REQUESTS, JOB, Folder
from fabc_dask.store.ledger import NO_SLOT, ROWS_AT_ONCE, Ledger, Row
from fabc_dask.store.table import Table

PARKED = f"{JOB}/parked"
LEAVING = "status IN ('dropping', 'removing')"

# What looking at a file found, unless it is as it was written. A lost file takes the task to make again.
Verdicts = dict[str, Literal["restored", "edited", "lost"]]


class Layout(ABC):
    """One kind of output."""

    kind: str  # Of its journal.
    index: str  # The column of its rows' names.
    # Whether a name stands for one image, wherever its file is. Another image of that name is refused.
    goes_by_name = False

    @property
    def definitions(self) -> str | None:
        """Stands for how values are found. A row whose values have other `definitions` is done again."""
        return None

    @abstractmethod
    def table(self, ledger: Ledger) -> Table:
        """The rows as users see them."""

    @abstractmethod
    def files(self, row: Row) -> list[str]:
        """The files of a finished row."""

    @abstractmethod
    def places(self, name: str, slot: int) -> list[str]:
        """Every file or folder that may hold something of a row, always in the same order."""

    @abstractmethod
    def mend(self, folder: Folder, row: Row) -> Verdicts:
        """Read a finished row's files, and restore those that follow from the others."""

    @abstractmethod
    def publish(self, ledger: Ledger) -> None:
        """Write the tables and the Zarr metadata."""

    @abstractmethod
    def unpublish(self, folder: Folder) -> None:
        """Keep readers away from the arrays, whose slots are about to change."""

    def with_verdicts(self, row: Row, verdicts: Mapping[str, str]) -> Row:
        """The row, with whatever it must remember of a look at its files."""
        return row

    def erase(self, folder: Folder, row: Row) -> None:
        for key in self.places_of(row):
            folder.remove(key)

    def make_way(self, folder: Folder, key: str) -> bool:
        """Called before a row's file is moved to `key`. Return whether something there was set aside."""
        folder.remove(key)
        return False

    def places_of(self, row: Row) -> list[str]:
        """Where a row's files are now, also if they are on their way."""
        where = row.get("moving", row)
        return [] if where["slot"] == NO_SLOT else self.places(where["name"], where["slot"])

    def stamp(self, row: Row, stamp_of: Callable[[str], str]) -> str:
        """Changes when any of a finished row's files does."""
        return combined_stamp(map(stamp_of, self.files(row)))


def combined_stamp(stamps: Iterable[str]) -> str:
    return f"{zlib.crc32(' '.join(stamps).encode()):08x}"


def relocated(row: Row, name: str, slot: int) -> Row:
    """The row under another name or in another slot. `tidy` has its files follow."""
    moving = row.get("moving") or {"name": row["name"], "slot": row["slot"], "parked": False}
    return {**row, "name": name, "slot": slot, "moving": moving}


def finish_parked(ledger: Ledger, layout: Layout) -> None:
    """Finish the moves of an interrupted job, if they are past the point at which they could change."""
    if ledger.count("moving = 1"):
        _unpark(ledger, layout)


def drop_leaving(ledger: Ledger, layout: Layout) -> None:
    """Erase the files of the rows that are to go, and then the rows."""
    if ledger.count(LEAVING):
        ledger.save()
        layout.unpublish(ledger.folder)
        _each(lambda row: layout.erase(ledger.folder, row), ledger.select(LEAVING))
        for row in ledger.select(LEAVING):
            ledger.drop(row)
        ledger.save()


def tidy(ledger: Ledger, layout: Layout) -> None:
    """Drop the rows that are to go, close the gaps among the slots, and move each file to its row's place.

    Every step is recorded before it is taken, so that the next job finishes an interrupted one. Files are
    parked on their way, since two rows may have swapped places.
    """
    drop_leaving(ledger, layout)
    folder, slots = ledger.folder, ledger.count("slot >= 0")
    if ledger.next_free("slot") <= slots and not ledger.count("moving = 0"):
        return
    layout.unpublish(folder)
    gap = -1
    for row in ledger.select("slot >= ?", slots):
        gap += 1
        while ledger.count("slot = ?", gap):
            gap += 1
        ledger.put(relocated(row, row["name"], gap))
    ledger.save()

    def park(row: Row) -> None:
        for number, (old, new) in enumerate(
            zip(layout.places_of(row), layout.places(row["name"], row["slot"]), strict=True)
        ):
            if old != new:
                folder.move(old, _parking(row, number))
                folder.prune(old)

    _each(park, ledger.select("moving = 0"))
    _unpark(ledger, layout)


def _unpark(ledger: Ledger, layout: Layout) -> None:
    folder = ledger.folder
    for row in ledger.select("moving = 0"):
        row["moving"]["parked"] = True
        ledger.put(row)
    ledger.save()

    def unpark(row: Row) -> None:
        for number, key in enumerate(layout.places(row["name"], row["slot"])):
            if folder.exists(_parking(row, number)):
                layout.make_way(folder, key)
                folder.move(_parking(row, number), key)

    _each(unpark, ledger.select("moving = 1"))
    for row in ledger.select("moving = 1"):
        del row["moving"]
        ledger.put(row)
    ledger.forget_history()
    ledger.save()
    folder.remove(PARKED)


def _parking(row: Row, number: int) -> str:
    return f"{PARKED}/{row['id']}-{number}"


def _each(function: Callable[[Row], None], rows: Iterable[Row]) -> None:
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        for some in batched(rows, ROWS_AT_ONCE, strict=False):
            list(pool.map(function, some))
