"""Results of release 0.1.0 can be looked at and decided on, and corrected once they are measured again."""

from pathlib import Path

import pandas as pd
import pytest

import fabc_dask
from tests.review.study import Page, RefusedError
from tests.runtime.batch.fakes import without_children

SOURCE = "archive/south/c.jpg"


def test_a_decision_reaches_the_table_and_outlasts_the_remeasure(released):
    before = pd.read_parquet("results/results.parquet").set_index("source")
    (own := Path("results/corrected/labels.csv")).parent.mkdir()
    own.write_text("mine")
    with fabc_dask.review_results("results", wait=False) as server:
        page = Page(server.url)
        assert page.get("find", columns=["vessel_density"])["total"] == len(before)
        assert page.get("layer", source=SOURCE).any()
        page.decide(SOURCE, "rejected")
        with pytest.raises(RefusedError, match="--remeasure"):
            page.correct(SOURCE, action="fovea", fovea=None)
    after = pd.read_parquet("results/results.parquet").set_index("source")
    pd.testing.assert_frame_equal(after[list(before)], before, check_dtype=False)
    assert own.read_text() == "mine"
    own.parent.rename("mine")
    with without_children():
        table = fabc_dask.segment_files(out="results", remeasure=True).set_index("source")
    assert table.at[SOURCE, "fabc_decision" if "decision" in before else "decision"] == "rejected"
