"""Group the rows of a results table, and take each measurement's quartiles.

Only a few small numbers are held for each row, and one measurement at a time. The quartiles wait in a file.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fabc_dask.findings.columns import ANCHORED, MEASURED, NUMBER
from fabc_dask.store.summary import SHARE_POOR

ROWS_AT_ONCE, GROUPS_AT_ONCE = 65_536, 8_192
STATISTICS = ("median", "q1", "q3", "n")
_QUANTILES = (0.5, 0.25, 0.75)
_CENTRINGS = ("macula", "disc", "other", "")


class Groups:
    """`by` are columns of `file`, and `ours` has the names there of those that are not a manifest's."""

    def __init__(
        self, file: pq.ParquetFile, by: Sequence[str], ours: Mapping[str, str], scratch: IO[bytes]
    ) -> None:
        self._file, self._by, self._ours, self._scratch = file, by, ours, scratch
        self.notes: list[str] = []
        self.measurements = [each for each in MEASURED if each.dtype == NUMBER and each.name in ours]
        self._group, self._keys = self._number_groups()
        self.count = int(self._group.max(initial=-1)) + 1
        self.used = self._usable_rows()
        whole_field, centring = self._one_centring()
        photographs = self._tally(self.used)
        poor = self._tally(self.used & self._equals("quality", "poor")) if "quality" in ours else np.nan
        self._counts = {
            "photographs": photographs,
            "left_out": np.bincount(self._group, minlength=self.count).astype(np.int32) - photographs,
            SHARE_POOR: np.divide(poor, photographs, out=np.full(self.count, np.nan), where=photographs > 0),
        }
        self._centring = centring
        for column in self.measurements:
            self._store_quartiles(column.name, self.used if column.name in ANCHORED else whole_field)

    @property
    def is_ascii(self) -> bool:
        return "".join(self._by).isascii() and all(
            pc.all(pc.string_is_ascii(spellings)).as_py() is not False for spellings, _ in self._keys
        )

    def pieces(self) -> Iterator[pd.DataFrame]:
        """The groups in the order of their keys, in at least one piece."""
        for start in range(0, self.count or 1, GROUPS_AT_ONCE):
            part, size = slice(start, start + GROUPS_AT_ONCE), min(GROUPS_AT_ONCE, self.count - start)
            columns: dict[str, Any] = {name: values[part] for name, values in self._counts.items()}
            if self._centring is not None and self._ours["centring"] not in self._by:
                columns["centring"] = pd.array(np.array(_CENTRINGS)[self._centring[part]], "string")
            names = (f"{column.name}_{name}" for column in self.measurements for name in STATISTICS)
            for place, name in enumerate(names):
                self._scratch.seek(8 * (place * self.count + start))
                values = np.frombuffer(self._scratch.read(8 * size))
                columns[name] = values.astype(np.int32) if name.endswith("_n") else values
            keys = {
                f"manifest_{name}" if name in columns else name: pd.array(
                    spellings.take(codes[part]).to_pylist(), "string"
                )
                for name, (spellings, codes) in zip(self._by, self._keys, strict=True)
            }
            yield pd.DataFrame(keys | columns)

    def _read(self, name: str, convert: Callable[[pa.Array], Any], dtype: Any) -> np.ndarray:
        values, start = np.empty(self._file.metadata.num_rows, dtype), 0
        for batch in self._file.iter_batches(ROWS_AT_ONCE, columns=[name], use_threads=False):
            values[start : (start := start + len(batch))] = convert(batch[name])
        return values

    def _equals(self, name: str, text: str) -> np.ndarray:
        """Which rows have this cell in a column of ours. If there is no such column, none."""
        if name not in self._ours:
            return np.zeros(self._file.metadata.num_rows, bool)
        return self._read(self._ours[name], lambda cells: pc.equal(cells.fill_null(""), text), bool)

    def _tally(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self._group[rows], minlength=self.count).astype(np.int32)

    def _number_groups(self) -> tuple[np.ndarray, list[tuple[pa.Array, np.ndarray]]]:
        """Each row's group. For each column, its cells in order, and which of them each group has."""
        group, columns = np.zeros(self._file.metadata.num_rows, np.int64), []
        first = np.zeros(1, np.intp)
        for name in self._by:
            spellings, codes = self._encode(name)
            _, first, group = np.unique(
                group * len(spellings) + codes, return_index=True, return_inverse=True
            )
            columns.append((spellings, codes))
        return group.astype(np.int32), [(spellings, codes[first]) for spellings, codes in columns]

    def _encode(self, name: str) -> tuple[pa.Array, np.ndarray]:
        """Cells that differ only in letter case or surrounding spaces are one, as they are for `remove`."""
        cells = self._file.read([name], use_threads=False)[name].cast(pa.large_string()).fill_null("")
        encoded = pc.dictionary_encode(cells.combine_chunks())
        del cells
        spellings = pc.utf8_trim_whitespace(encoded.dictionary)
        ranks = pc.rank(pc.utf8_lower(spellings), tiebreaker="dense").to_numpy().astype(np.int32) - 1
        first = np.unique(ranks, return_index=True)[1]
        if len(first) < len(ranks):
            self.notes.append(f"Cells of {name} that differ only in letter case or spaces count as one.")
        codes = ranks[encoded.indices.to_numpy()]
        if len(first) and not spellings[first[0]].as_py():
            self.notes.append(f"Rows whose {name} is empty are grouped together: {np.sum(codes == 0):,}.")
        return spellings.take(first), codes

    def _usable_rows(self) -> np.ndarray:
        used = np.ones(len(self._group), bool)

        def leave_out(why: str, rows: np.ndarray) -> None:
            if count := np.count_nonzero(used & rows):
                self.notes.append(f"Left out as {why}: {count:,}.")
                used[rows] = False

        leave_out("failed", ~self._equals("status", "ok"))
        leave_out("rejected", self._equals("decision", "rejected"))
        leave_out("ungradable", self._equals("quality", "ungradable"))
        leave_out("duplicates within their group", self._later_copies(used))
        return used

    def _later_copies(self, used: np.ndarray) -> np.ndarray:
        """Of a group's rows with the same pixels, a corrected one stands for all, or else the first."""

        def hashed(cells: pa.Array) -> np.ndarray:
            return pd.util.hash_array(cells.fill_null("").to_numpy(zero_copy_only=False), categorize=False)

        pixels = self._read(self._ours["digest"], hashed, np.uint64)
        order = np.lexsort((self._equals("corrected", ""), ~used, pixels, self._group))
        copies = np.zeros(len(used), bool)
        copies[order[1:]] = (np.diff(pixels[order]) == 0) & (np.diff(self._group[order]) == 0)
        return copies

    def _one_centring(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows for whole-field values, and each group's centring.

        So that groups compare, all prefer the same one: that which is commonest in the whole table.
        """
        if "centring" not in self._ours:
            self.notes.append(
                "This table has no centrings, so values may mix them: bring it up to date with --remeasure."
            )
            return self.used, None
        rows = [self.used & self._equals("centring", name) for name in _CENTRINGS]
        chosen = np.full(self.count, unsure := len(_CENTRINGS) - 1, np.int8)
        for number in sorted(range(unsure), key=lambda number: -rows[number].sum())[::-1]:
            chosen[self._group[rows[number]]] = number
        kept = np.any([each & (chosen[self._group] == number) for number, each in enumerate(rows)], axis=0)
        if count := np.count_nonzero(self.used & ~kept):
            self.notes.append(
                f"Left out of whole-field values, since their centring is not their group's: {count:,}. "
                "Add centring to the columns to see each."
            )
        if len(present := np.unique(chosen[self._group[kept]])) > 1:
            self.notes.append("Whole-field values compare only between groups of the same centring.")
        if unsure in present:
            self.notes.append(
                "A group with an empty centring has only photographs whose centring is unknown."
            )
        return kept, chosen

    def _store_quartiles(self, name: str, rows: np.ndarray) -> None:
        values = self._read(self._ours[name], lambda cells: cells.to_numpy(zero_copy_only=False), float)
        rows = rows & np.isfinite(values)
        values, counts = values[rows], self._tally(rows)
        order = np.argsort(values)
        values = values[order[np.argsort(self._group[rows][order], kind="stable")]]
        del order
        filled, result = counts > 0, np.full(self.count, np.nan)
        starts, spans = (np.cumsum(counts) - counts)[filled], counts[filled] - 1
        for quantile in _QUANTILES:  # Interpolated between two values, as NumPy and R do by default.
            share, below = np.modf(quantile * spans)
            low = starts + below.astype(np.intp)
            result[filled] = values[low] + share * (values[low + (share > 0)] - values[low])
            self._scratch.write(result.data)
        self._scratch.write(counts.astype(float).data)
