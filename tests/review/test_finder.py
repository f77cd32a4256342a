"""Filtering, sorting and counting, against pandas."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabc_dask import FabcError
from fabc_dask.review.finder import Finder, Query
from tests.report.test_review_page import SEARCHES, results

GIVEN = ["site", "age", "ward", "tortuosity", "a.b", "a"]
TABLE = results(120).assign(quality_score=lambda table: table["quality_score"].round())


def finder(table=TABLE):
    return Finder(io.BytesIO(table.to_parquet(index=False, row_group_size=50)), GIVEN, ["source", *GIVEN])


@pytest.mark.parametrize(("query", "column", "found"), SEARCHES)
def test_a_search_finds_what_the_static_page_does(query, column, found):
    assert set(TABLE[column][finder().select(Query(search=query))]) == found


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ([("site", "=", " CLINIC a"), ("site", "=", "clinic B")], "site != 'clinic C'"),
        ([("site", "≠", "clinic A"), ("ward", "contains", "b")], "site != 'clinic A' and ward == 'B'"),
        ([("age", "≥", "9"), ("age", "<", "11")], "age in ('9', '10')"),
        ([("vessel_density", ">", "0,5")], "vessel_density > 0.5"),
        ([("vessel_density", "=", "")], "status == 'failed'"),
        ([("a.b", "≠", "")], "age == 'none'"),
    ],
)
def test_conditions(where, expected):
    assert (
        np.flatnonzero(finder().select(Query(where=where))).tolist() == TABLE.query(expected).index.tolist()
    )


def test_a_condition_that_makes_no_sense_names_its_column():
    for where, why in [
        (("vessel_density", "<", "low"), "vessel_density: it holds numbers"),
        (("x", "=", ""), "'x'"),
    ]:
        with pytest.raises(FabcError, match=why):
            finder().select(Query(where=[where]))


@given(
    st.sampled_from(["age", "site", "quality", "quality_score", "source"]), st.booleans(), st.integers(0, 85)
)
def test_pages_and_neighbours_are_those_of_a_stable_sort_with_empty_cells_last(sort, descending, start):
    keys = TABLE.query("site != 'clinic A'")[sort].replace("", None)
    order = (
        (pd.to_numeric(keys) if sort == "age" else keys)
        .sort_values(ascending=not descending, kind="stable")
        .index
    )
    query, rows = Query(where=[("site", "≠", "clinic A")], sort=sort, descending=descending), finder()
    assert rows.page(query, start, 30).tolist() == order[start : start + 30].tolist()
    if start < len(order):
        names = [None, *TABLE["source"][order], None]
        expected = {"number": start + 1, "matching": 80, "previous": names[start], "next": names[start + 2]}
        assert rows.around(query, order[start]) == expected


@pytest.mark.parametrize("count", [0, 1, 7, 120])
def test_a_selection_and_the_rest_have_true_medians(count):
    rows, chosen = finder(), np.arange(120) % 17 < count
    spread = rows["vessel_density"].spread(chosen)
    for side, values in {
        "chosen": TABLE["vessel_density"][chosen],
        "rest": TABLE["vessel_density"][~chosen],
    }.items():
        assert sum(spread[side]["bars"]) == spread[side]["count"] == values.count()
        assert spread[side]["median"] == (pytest.approx(values.median()) if values.count() else None)


def test_changed_cells_are_found_whether_or_not_their_column_had_been_read():
    rows = finder()
    rows.select(query := Query(where=[("quality", "=", "new")]))
    rows.change({3: {"quality": "new", "vessel_density": None}})
    assert np.flatnonzero(rows.select(query)).tolist() == [3]
    assert rows["vessel_density"].cells(np.array([3])) == [None]


def test_a_table_without_rows():
    rows = finder(results(0))
    assert not len(rows.page(query := Query(search="a b", sort="age"), 0, 10))
    assert rows["site"].spread(rows.select(query))["labels"] == []
    assert rows["vessel_density"].spread(rows.select(query))["chosen"]["count"] == 0
