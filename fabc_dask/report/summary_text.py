"""What the shell shows of a summary."""

import shutil
from collections.abc import Sequence

import pandas as pd

from fabc_dask.findings.columns import Column
from fabc_dask.store.summary import SHARE_POOR

GROUPS_SHOWN = 100


def summary_text(first: pd.DataFrame, count: int, measurements: Sequence[Column]) -> str:
    """The `first` of `count` groups, with the median and quartiles of each main measurement."""
    table = first.iloc[:GROUPS_SHOWN]
    keys = list(table.columns[: list(table.columns).index("photographs")])
    shown = table[[*keys, "photographs", *table.columns.intersection(["centring"])]].astype("string")
    shown[SHARE_POOR] = ["" if pd.isna(share) else f"{share:.0%}" for share in table[SHARE_POOR]]
    for column in measurements:
        name, number = column.name, f"{{:.{column.places}f}}"
        if column.heading and table[f"{name}_n"].any():
            cells = zip(*(table[f"{name}_{each}"] for each in ("n", "median", "q1", "q3")), strict=True)
            shown[name] = [f"{number} ({number}-{number})".format(*rest) if n else "" for n, *rest in cells]
    shown = shown.map(lambda cell: cell if cell.isprintable() else repr(cell))
    shown = shown.set_index(keys) if keys else shown.set_axis(["all"] * len(shown))
    text = shown.to_string(sparsify=False, line_width=shutil.get_terminal_size((120, 0)).columns)
    more = [f"... and {count - len(table):,} more groups"] if count > len(table) else []
    return "\n".join(
        [text, *more, "Each cell is a median, with its quartiles. The file has every measurement."]
    )
