"""The review page of a segmentation job."""

from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

import pandas as pd
from markupsafe import Markup

from fabc_dask.report.overlay import Preview
from fabc_dask.report.pages import embedded, render_in_parts
from fabc_dask.report.review_table import CELLS_AT_ONCE, ReviewTable, Tally

MOST_PASSED_OVER = 1000

# A small and a large preview, or the reason why there is none.
Pictures = tuple[Preview, Preview] | str


class PassedOver(NamedTuple):
    reasons: Tally
    first: list[list[str]]


def read_passed_over(csv: BinaryIO) -> PassedOver:
    reasons, first = Tally(), list[list[str]]()
    for piece in pd.read_csv(csv, dtype=str, na_filter=False, chunksize=CELLS_AT_ONCE // 4):
        reasons.add(piece["reason"])
        first += piece[["name", "reason"]].iloc[: MOST_PASSED_OVER - len(first)].to_numpy().tolist()
    return PassedOver(reasons, first)


def review_page(
    table: ReviewTable, pictures: Mapping[str, Pictures], passed_over: PassedOver
) -> Iterator[bytes]:
    """The page in parts. `pictures` are by source, worst first."""
    # With no "<" in it, no name can end the script element that holds the data.
    pieces = (
        piece.to_json(orient="values", double_precision=6).replace("<", r"\u003c") for piece in table.rows()
    )
    cards = {
        source: each if isinstance(each, str) else [*map(_addresses, each)]
        for source, each in pictures.items()
    }
    parts = render_in_parts(
        "review.html", table=table, pieces=map(Markup, pieces), cards=cards, passed_over=passed_over
    )
    return map(str.encode, parts)


def _addresses(preview: Preview) -> tuple[str, str]:
    return embedded(preview.photograph, "jpeg"), embedded(preview.vessels, "png")
