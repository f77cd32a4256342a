"""What people have decided about photographs, and corrected in them. It lies apart from the automatic result.

Each save is a record of its own, created exclusively, so neither a crash nor a second writer can undo one.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from typing import Any, Literal, NotRequired, TypedDict

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.journal import Journal, decode, encode
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.published import PUBLISHED, read_marks

KIND = "reviews"
CORRECTIONS = f"{JOB}/corrections"  # A folder for each review, with the files that its entries name.
MOST_RECORDS = 1000  # More are merged, so that opening stays quick.

_NOTHING = encode({"key": None})


class Decision(TypedDict):
    decision: Literal["accepted", "rejected", ""]
    reason: str
    note: str


class Correction(TypedDict):
    """All that differs from the automatic result. What is left out is automatic, and None is not in view."""

    changed: list[str]  # In words.
    vessels: NotRequired[str]  # The file of their plane.
    disc: NotRequired[list[float] | None]  # x, y and diameter.
    fovea: NotRequired[list[float] | None]
    values: NotRequired[dict[str, Any]]  # What was measured,
    tables: NotRequired[str]  # the file of its segments,
    basis: NotRequired[str]  # and a hash of all else that those depend on.
    taken: NotRequired[dict[str, str]]  # By column: the edited PNG that was last taken in, as a file.
    undo: NotRequired[int | None]  # The revision that this one was made from. None is the automatic result.


class Entry(TypedDict):
    revision: int
    time: str
    decision: NotRequired[Decision]
    correction: NotRequired[Correction]


@dataclass
class Review:
    """The history of one row while it had the pixels `digest`. `id` and `file` lead to that row."""

    key: str
    digest: str
    id: int | None
    file: str  # A hash, since a review may outlive its row, and no `remove` could then reach a name.
    entries: dict[int, Entry] = field(default_factory=dict)  # By revision.

    def revision(self, kind: str) -> int | None:
        return max((number for number, entry in self.entries.items() if kind in entry), default=None)

    def latest(self, kind: str) -> Entry | None:
        return None if (revision := self.revision(kind)) is None else self.entries[revision]

    @property
    def decision(self) -> Decision:
        entry = self.latest("decision")
        return entry["decision"] if entry else Decision(decision="", reason="", note="")

    @property
    def correction(self) -> Correction:
        entry = self.latest("correction")
        return entry["correction"] if entry else Correction(changed=[])

    @property
    def time(self) -> str:
        return self.entries[max(self.entries)]["time"] if self.entries else ""

    @property
    def is_blank(self) -> bool:
        return not (any(self.decision.values()) or self.correction["changed"])

    def file_key(self, name: str) -> str:
        return f"{CORRECTIONS}/{self.key}/{name}"

    def line(self, entry: Entry) -> bytes:
        return encode({"key": self.key, "digest": self.digest, "id": self.id, "file": self.file, **entry})


class Reviews:
    """The reviews of a results folder. A record that is lost or damaged raises `FabcError`."""

    def __init__(self, folder: Folder) -> None:
        # Saving needs no lease, so it stays out of the staging folder that each job clears.
        self.folder = replace(folder, staging=f"{CORRECTIONS}/partial")
        marks = read_marks(folder)  # Only they can tell that the first or the last record is gone.
        self.journal = Journal(self.folder, KIND)
        self._by_key: dict[str, Review] = {}
        self._by_id: dict[int | None, list[Review]] = defaultdict(list)
        self._moved = False
        self._read()
        expected = set(range(*marks.review_records)) if marks else set()
        lost = self.journal.damaged | set(map(self.journal.record, expected.difference(self.journal.numbers)))
        if lost:
            raise FabcError(
                f"{folder / min(lost)} is missing or damaged, and held a person's decision or correction: "
                f"restore it from a backup, or give up what is lost by writing this in its place: "
                f"{_NOTHING.decode()}"
            )
        self.are_published = self.records[1] == (marks.review_records[1] if marks else 0)

    def __iter__(self) -> Iterator[Review]:
        return iter(list(self._by_key.values()))

    @property
    def records(self) -> tuple[int, int]:
        return min(self.journal.numbers, default=0), self.journal.next_number

    @property
    def is_outdated(self) -> bool:
        """Whether somebody else has written since this was read."""
        last, following = (self.journal.record(self.journal.next_number + step) for step in (-1, 0))
        return self.folder.exists(following) or bool(self.journal.numbers and not self.folder.exists(last))

    def of(self, row: Row) -> Review:
        """The review of a finished row as its photograph is now. It has no entries if there is none yet."""
        digest = row["values"]["digest"]
        own = [review for review in self._by_id.get(row["id"], ()) if review.digest == digest]
        if own:
            return max(own, key=lambda review: max(review.entries))
        keys = (_file_hash(f"{n} {row['id']} {digest} {row['url']}") for n in count())  # The same each time.
        return Review(
            next(key for key in keys if key not in self._by_key), digest, row["id"], _file_hash(row["url"])
        )

    def set_aside(self, row: Row) -> list[Review]:
        """The reviews of what the row's photograph used to be."""
        digest = row.get("values", {}).get("digest")
        return [
            each for each in self._by_id.get(row["id"], ()) if each.digest != digest and not each.is_blank
        ]

    def is_ascii(self) -> bool:
        return all((each.decision["reason"] + each.decision["note"]).isascii() for each in self)

    def has(self, row_id: int) -> bool:
        return row_id in self._by_id

    def rows(self, ledger: Ledger) -> Iterator[Row]:
        """The rows that have a review, or one that is set aside."""
        for number in sorted(number for number in self._by_id if number is not None):
            yield from ledger.find("id", number)

    def add(self, review: Review, what: Decision | Correction) -> None:
        """Save a decision or a correction. It fails if somebody else has written since this was read."""
        kind, now = "decision" if "decision" in what else "correction", datetime.now(UTC)
        entry: Any = {"revision": self.journal.next_number, "time": f"{now:%Y-%m-%dT%H:%M:%SZ}", kind: what}
        self.journal.append([review.line(entry)])
        if review.key not in self._by_key:
            review.entries = {entry["revision"]: entry}
            self._by_key[review.key] = review
            self._by_id[review.id].append(review)
        else:  # A new mapping, since other threads may be reading the old one.
            known = self._by_key[review.key]
            known.entries = review.entries = {**known.entries, entry["revision"]: entry}

    def follow(self, ledger: Ledger) -> Reviews:
        """Let each review find its row, whose file, number or pixels may have changed."""
        ledger.sql.create_function("file_hash", 1, _file_hash, deterministic=True)
        astray = [review for review in self if not self._is_at_home(review, ledger)]
        by_file: dict[str, list[Row]] = defaultdict(list)
        wanted = {review.file for review in astray}
        for number, file in ledger.sql.execute("SELECT id, file_hash(url) FROM rows") if astray else ():
            if file in wanted:
                by_file[file] += ledger.find("id", number)
        for review in astray:
            rows = [*ledger.find("id", review.id), *by_file[review.file]]
            rows += [row for row in ledger.find("digest", review.digest) if not self.of(row).entries]
            row = max(rows, key=lambda row: _likeness(review, row), default=None)
            place = (row["id"], _file_hash(row["url"])) if row else (None, review.file)
            self._moved |= place != (review.id, review.file)
            review.id, review.file = place
        self._index()
        return self

    def erase(self, rows: Iterable[Row]) -> None:
        """Leave no trace of the reviews of these rows, or of their pixels. Call `follow` first."""
        ids = {row["id"]: row.get("values", {}).get("digest") or row.get("was") for row in rows}
        digests = set(ids.values())
        self._by_key = {each.key: each for each in self if each.id not in ids and each.digest not in digests}
        self._index()
        for name in set(self.folder.names(CORRECTIONS)) - self._by_key.keys():
            self.folder.remove(f"{CORRECTIONS}/{name}")
        self._moved = bool(self.journal.numbers)
        self.compact()

    def compact(self) -> None:
        """Record where the reviews' rows are now. Only the holder of the lease may."""
        if self._moved or len(self.journal.numbers) > MOST_RECORDS:
            self.folder.remove(PUBLISHED)  # It would say that the replaced records are lost.
            lines = [review.line(entry) for review in self for entry in review.entries.values()]
            self.journal.rewrite(lines or [_NOTHING])
            self._moved = False

    def _read(self) -> None:
        for entry in map(decode, self.journal.lines()):
            if key := entry.pop("key"):
                digest, place = entry.pop("digest"), (entry.pop("id"), entry.pop("file"))
                review = self._by_key.setdefault(key, Review(key, digest, *place))
                review.id, review.file = place
                review.entries[entry["revision"]] = entry
        self._index()

    def _index(self) -> None:
        self._by_id = defaultdict(list)
        for review in self:
            self._by_id[review.id].append(review)

    @staticmethod
    def _is_at_home(review: Review, ledger: Ledger) -> bool:
        query = "SELECT 1 FROM rows WHERE id = ? AND digest = ? AND file_hash(url) = ?"
        return bool(ledger.scalar(query, review.id, review.digest, review.file))


def _likeness(review: Review, row: Row) -> tuple[int, bool, bool]:
    """Two signs of three are best. So a review stays with its changed row, and does not pass to a copy."""
    pixels, file = row.get("values", {}).get("digest") == review.digest, _file_hash(row["url"]) == review.file
    return pixels + file + (row["id"] == review.id), pixels, file


def _file_hash(url: str) -> str:
    return hashlib.sha256(url.encode(errors="surrogatepass")).hexdigest()[:24]
