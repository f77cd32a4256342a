"""A ledger's rows as a table, a piece at a time."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from fabc_dask.store.arrays import ROWS_PER_CHUNK
from fabc_dask.store.ledger import Ledger, Row

if TYPE_CHECKING:
    import pandas as pd

ROWS_PER_PARSE = ROWS_PER_CHUNK // 4
DUPLICATE_OF = "duplicate_of"

# Conditions on rows. Arrays also have the rows that are still pending.
SETTLED, IN_ARRAYS = "+status IN ('ok', 'failed')", "slot >= 0"

_FIRST_WITH_THE_SAME_PIXELS = """(
    SELECT name FROM rows AS earlier WHERE earlier.digest = rows.digest AND earlier.id < rows.id
    ORDER BY earlier.id LIMIT 1)"""

# Given a piece's own columns and its manifest's, it changes those of its own that follow from a cell.
Derive = Callable[["pd.DataFrame", "pd.DataFrame"], None]


class Table:
    """The columns are the name (as `index`), status and error, the values in `dtypes`, and the manifest's.

    A manifest's column whose name is taken becomes `manifest_NAME`. But one in `kept` keeps its name, and
    ours becomes `fabc_NAME`. Those in `always` are there even if no row has them. `line` is SQL for what
    is shown of a row, and `revise` may replace that, given the row's `id`.
    """

    def __init__(
        self,
        ledger: Ledger,
        index: str,
        dtypes: Mapping[str, str],
        kept: Collection[str] = (),
        derive: Derive | None = None,
        always: Collection[str] = (),
        line: str = "line",
        revise: Callable[[int, str], str] = lambda _, line: line,
    ) -> None:
        self._revise = revise
        self.ledger, self._dtypes, self._derive, self._line = ledger, dtypes, derive, line
        query = f"SELECT DISTINCT key FROM rows, json_each(line, '$.columns') WHERE +{IN_ARRAYS}"
        self._given = list(dict.fromkeys([*always, *(name for (name,) in ledger.sql.execute(query))]))
        ours = (f"fabc_{name}" if name in kept and name in self._given else name for name in dtypes)
        self.own_names = dict(zip(dtypes, ours, strict=True))
        self.names = [index, "status", "error", *self.own_names.values()]
        for name in self._given:
            while name in self.names:
                name = f"manifest_{name}"
            self.names.append(name)

    def given_places(self) -> Iterator[tuple[int, str]]:
        """The place of each of the manifest's columns, and the name that it has there."""
        return enumerate(self._given, len(self.names) - len(self._given))

    def pieces(self, where: str = SETTLED, order: str = "id") -> Iterator[pd.DataFrame]:
        """The rows that meet an SQL condition, in at least one piece, each a Zarr chunk's worth."""
        import pandas as pd

        parts: list[pd.DataFrame] = []
        for part in self.parts(where, order):
            if len(parts) * ROWS_PER_PARSE >= ROWS_PER_CHUNK:
                piece, parts = pd.concat(parts, ignore_index=True), []
                yield piece
                del piece
            parts.append(part)
        yield pd.concat(parts, ignore_index=True)

    def parts(self, where: str = SETTLED, order: str = "id") -> Iterator[pd.DataFrame]:
        """The same in smaller pieces."""
        first = _FIRST_WITH_THE_SAME_PIXELS if DUPLICATE_OF in self._dtypes else "NULL"
        query = f"SELECT id, {self._line}, {first} FROM rows WHERE {where} ORDER BY {order}"
        cursor = self.ledger.sql.execute(query)
        batch = cursor.fetchmany(ROWS_PER_PARSE)
        yield self._parse(batch) if batch else self._parse([(-1, "{}", None)]).iloc[:0]
        yield from map(self._parse, iter(lambda: cursor.fetchmany(ROWS_PER_PARSE), []))

    def load(self, where: str = SETTLED) -> pd.DataFrame:
        import pandas as pd

        return pd.concat(self.pieces(where), ignore_index=True)

    def of_rows(self, rows: Iterable[Row]) -> pd.DataFrame:
        """Some rows that need not be in the ledger, without `duplicate_of`."""
        one = "SELECT ?2 AS line, json_extract(?2, '$.values.definitions') AS definitions"
        query = f"SELECT ?1, {self._line}, NULL FROM ({one})"
        return self._parse(
            [self.ledger.sql.execute(query, (row["id"], json.dumps(row))).fetchone() for row in rows]
        )

    def largest(self, *values: str) -> tuple[int, ...]:
        maxima = ", ".join(f"coalesce(max(json_extract(line, '$.values.{name}')), 0)" for name in values)
        return self.ledger.sql.execute(f"SELECT {maxima} FROM rows").fetchone()

    def is_ascii(self) -> bool:
        escaped = self.ledger.select(rf"{SETTLED} AND instr(line, '\u')")
        texts = ([row["name"], row.get("error"), row["columns"], row.get("values")] for row in escaped)
        return all(json.dumps(text, ensure_ascii=False).isascii() for text in texts)

    def _parse(self, batch: list[tuple[int, str, str | None]]) -> pd.DataFrame:
        import pandas as pd
        import pyarrow as pa
        import pyarrow.json

        kinds = {"string": pa.string(), "float64": pa.float64(), "Int32": pa.int32()}
        schema = {
            **dict.fromkeys(("name", "status", "error"), pa.string()),
            "values": pa.struct({name: kinds[dtype] for name, dtype in self._dtypes.items()}),
            "columns": pa.struct(dict.fromkeys(self._given, pa.string())),
        }
        ids, lines, firsts = zip(*batch, strict=True)
        data = "\n".join(map(self._revise, ids, lines, strict=True)).encode()
        parsed = pyarrow.json.read_json(
            io.BytesIO(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema(schema), unexpected_field_behavior="ignore"),
        ).flatten()
        arrays = [array.fill_null("") if array.type == pa.string() else array for array in parsed.columns]
        if DUPLICATE_OF in self._dtypes:
            arrays[3 + list(self._dtypes).index(DUPLICATE_OF)] = pa.array(firsts, pa.string()).fill_null("")
        as_pandas = {pa.string(): pd.StringDtype(), pa.int32(): pd.Int32Dtype()}
        table = pa.table(arrays, self.names).to_pandas(types_mapper=as_pandas.get, use_threads=False)
        if self._derive:
            declared = [*self.names[:3], *self._dtypes]
            own, cells = table.iloc[:, : len(declared)].copy(), table.iloc[:, len(declared) :]
            self._derive(own := own.set_axis(declared, axis=1), cells.set_axis(self._given, axis=1))
            table = pd.concat([own, cells], axis=1).set_axis(self.names, axis=1)
        return table
