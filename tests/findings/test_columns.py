"""The manual's tables of columns follow from the declaration. Run this file as a module to rewrite them."""

import re
from pathlib import Path

from fabc_dask.findings import columns

PAGE = Path(__file__).parents[2] / "docs" / "measurements.md"
TABLE = re.compile(r"(<!-- columns: ([A-Z_ ]+) -->\n\n)(?:\|.*\n)*")


def declared(match):
    chosen = [column for group in match[2].split() for column in getattr(columns, group)]
    rows = "".join(f"| `{column.name}` | {column.unit} | {column.meaning} |\n" for column in chosen)
    return f"{match[1]}| Column | Unit | Meaning |\n|---|---|---|\n{rows}"


def test_the_manual_lists_every_column_as_it_is_declared():
    text = PAGE.read_text("utf-8")
    assert TABLE.sub(declared, text) == text
    listed = {
        column
        for _, groups in TABLE.findall(text)
        for group in groups.split()
        for column in getattr(columns, group)
    }
    assert listed == {*columns.COLUMNS.values(), *columns.SEGMENT_COLUMNS, *columns.DETAIL_MEASURES}


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(declared, PAGE.read_text("utf-8")), "utf-8")
