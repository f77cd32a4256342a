"""The truth about a job's images: numbered, immutable records, from which every table is rebuilt."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 10_000
RECORDS_AT_ONCE = 32


class Row(TypedDict):
    """One image. It is recorded as pending before any of its files is touched, and again afterwards."""

    name: str
    url: str  # Without any password or signature.
    stamp: str  # Changes whenever the input does.
    columns: dict[str, str]  # What the input says about the image. Correcting it needs no new work.
    parts: NotRequired[dict[str, Any]]  # What the task reads. Never recorded: a URL may hold a secret.
    error: NotRequired[str]
    slot: NotRequired[int]  # The image's place along the first axis of every array, for good.
    status: NotRequired[Literal["pending", "ok", "failed", "withdrawn"]]
    lease: NotRequired[int]  # The claim under which the work was done.
    values: NotRequired[dict[str, Any]]  # What the task found.


def encode(row: Mapping[str, Any]) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode()


def _folder_of(kind: str) -> str:
    return f"{JOB}/{kind}"


def _record_key(kind: str, number: int) -> str:
    return f"{_folder_of(kind)}/{number:09d}.jsonl"


def count_records(folder: Folder, kind: str) -> int:
    numbers = (name.removesuffix(".jsonl") for name in folder.names(_folder_of(kind)))
    return max((int(number) + 1 for number in numbers if number.isdigit()), default=0)


def read_records(folder: Folder, kind: str, numbers: range) -> Iterator[bytes]:
    """The rows of some records, oldest first, each as a line of JSON."""
    for start in range(0, len(numbers), RECORDS_AT_ONCE):
        keys = [_record_key(kind, number) for number in numbers[start : start + RECORDS_AT_ONCE]]
        for record in folder.read_many(keys):
            yield from record.splitlines()


class Ledger:
    """The latest row of each image, in the order of their slots.

    Each record is created exclusively under the next number. So once a new job has written one, a stale
    job can never write again.
    """

    def __init__(self, folder: Folder, kind: str) -> None:
        self.folder, self.kind = folder, kind
        self.records = count_records(folder, kind)
        self._unsaved: list[bytes] = []
        try:
            # Rows stay encoded: as dictionaries they take five times the memory.
            lines = read_records(folder, kind, range(self.records))
            self.lines: dict[str, bytes] = {json.loads(line)["name"]: line for line in lines}
        except ValueError as error:
            raise FabcError(f"a record in {folder / _folder_of(kind)} is damaged: {error}") from error

    def __iter__(self) -> Iterator[Row]:
        return map(json.loads, self.lines.values())

    def __len__(self) -> int:
        return len(self.lines)

    def get(self, name: str) -> Row | None:
        return json.loads(self.lines[name]) if name in self.lines else None

    def put(self, row: Row) -> None:
        line = encode({key: value for key, value in row.items() if key != "parts"})
        if self.lines.get(row["name"]) != line:
            self.lines[row["name"]] = line
            self._unsaved.append(line)

    def save(self) -> None:
        while self._unsaved:
            record = b"\n".join(self._unsaved[:ROWS_AT_ONCE])
            if not self.folder.create(_record_key(self.kind, self.records), record):
                raise FabcError(f"another job has written to {self.folder.url}")
            self.records += 1
            del self._unsaved[:ROWS_AT_ONCE]

    def table(
        self,
        index: str,
        dtypes: Mapping[str, str],
        values_of: Callable[[Row], Mapping[str, Any]] = lambda row: row.get("values", {}),
    ) -> pd.DataFrame:
        """One row a slot: the name (as `index`), status and error, the task's values, the input's columns.

        Values named in `dtypes` are there even if no image has them. An input's column whose name is
        taken is renamed `manifest_NAME`.
        """
        import pandas as pd

        dtypes = {index: "string", "status": "string", "error": "string", **dtypes}
        rows, found, given = iter(self), [pd.DataFrame(columns=list(dtypes)).astype(dtypes)], [pd.DataFrame()]
        while some := list(islice(rows, ROWS_AT_ONCE)):
            values = pd.DataFrame(list(map(values_of, some)))
            values[index] = [row["name"] for row in some]
            values["status"] = [row["status"] for row in some]
            values["error"] = [row.get("error", "") for row in some]
            found.append(values.reindex(columns=list({**dtypes, **values.dtypes})).astype(dtypes))
            given.append(pd.DataFrame([row["columns"] for row in some], dtype="string"))
        table = pd.concat(found, ignore_index=True)
        for name, column in pd.concat(given, ignore_index=True).items():
            while name in table:
                name = f"manifest_{name}"
            table[name] = column
        return table.fillna(dict.fromkeys(table.select_dtypes("string"), ""))
