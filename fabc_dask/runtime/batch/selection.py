"""The rows that `--where COLUMN=VALUE` selects."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.store.ledger import Row
from fabc_dask.store.removals import fold_cell
from fabc_dask.store.table import IN_ARRAYS, Table


def where_selectors(where: Mapping[str, Any]) -> list[dict[str, str]]:
    """Each combination of one value for each column."""
    choices = [
        [str(each) for each in (v if isinstance(v, list | tuple | set) else [v])] for v in where.values()
    ]
    for column, values in zip(where, choices, strict=True):
        if not all(map(str.strip, values)):  # As from a shell variable that was never set.
            raise FabcError(f"--where {column}= has no value")
    return [dict(zip(where, values, strict=True)) for values in product(*choices)] if where else []


def matching_rows(
    table: Table, selectors: list[dict[str, str]], key: Callable[[str], str], *, may_be_gone: bool = False
) -> Iterator[Row]:
    """A column of ours counts where no manifest has one of that name. `key` gives a name's one spelling."""
    ledger = table.ledger
    places = {key(name): place for place, name in [*enumerate(table.names), *table.given_places()]}
    if unknown := [name for name in selectors[0] if key(name) not in places and not may_be_gone]:
        raise FabcError(f"{ledger.folder.url} has no column {unknown[0]!r}: it has {', '.join(table.names)}")
    columns = [0, *(places.get(key(name), 0) for name in selectors[0])]
    wanted = {tuple(map(fold_cell, cells.values())) for cells in selectors}
    for piece in table.pieces(IN_ARRAYS):
        for name, *cells in piece.iloc[:, columns].itertuples(index=False):
            if tuple(fold_cell(str(cell)) for cell in cells) in wanted:
                yield from ledger.find("name", name)
