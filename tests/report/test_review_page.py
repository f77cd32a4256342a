"""The review page, from tables that are written here."""

import io

import numpy as np
import pandas as pd
import pytest

from fabc_dask.report import review_table
from fabc_dask.report.review_page import read_passed_over, review_page
from fabc_dask.report.review_table import ReviewTable
from tests.browser import browser_tab, find_chromium

PASSED_OVER = '\ufeff"name","reason"\n"é.txt","not an image"\n"<b>.pdf","not an image"\n"NA","hidden"\n'


def results(count):
    number = np.arange(count)
    score = np.random.default_rng(0).permutation(count) / max(count, 1) * 3
    failed = number % 10 == 9
    own = {
        "source": [f"batch/a{i}.jpg" for i in number],
        "status": np.where(failed, "failed", "ok"),
        "error": np.where(failed, [f"truncated at byte {i}" for i in number], ""),
        "quality": np.where(failed, "", np.where(score < 1, "poor", "good")),
        "quality_reasons": np.where(~failed & (score < 1), "blur; exposure", ""),
        "quality_score": np.where(failed, np.nan, score),
        "vessel_density": np.where(failed, np.nan, (number**2 / max(count, 1) ** 2).round(6)),
        "calibre_um": np.nan,
        "digest": "",
    }
    cells = {"site": [f"clinic {'ABC'[i % 3]}" for i in number], "age": [str(i or "") for i in number]}
    cells |= {
        "ward": ["AB"[i % 2] for i in number],
        "tortuosity": "x",
        "a.b": "",
        "a": [f"p{i}" for i in number],
    }
    table = pd.DataFrame(own | cells)
    return table.astype(
        {name: "string" for name in table if name not in ("quality_score", "vessel_density", "calibre_um")}
    )


def surveyed(table):
    return ReviewTable(io.BytesIO(table.to_parquet(index=False, row_group_size=70)))


def write_page(path, table):
    passed_over = read_passed_over(io.BytesIO(PASSED_OVER.encode()))
    path.write_bytes(b"".join(review_page(surveyed(table), {}, passed_over)))
    return path.as_uri()


def test_a_table_read_in_pieces_gives_what_the_whole_does(monkeypatch):
    monkeypatch.setattr(review_table, "CELLS_AT_ONCE", 400)
    monkeypatch.setattr(review_table, "MOST_ROWS", 60)
    whole = results(300)
    table, ranked = surveyed(whole), whole.sort_values(["status", "quality_score"], kind="stable")
    rows = pd.concat(table.rows())
    assert list(rows.sort_values(rows.columns[-1])[0]) == list(ranked["source"][:60])
    assert table.worst_finished(5) == list(ranked["source"][30:35])
    poor = (whole["quality"] == "poor").sum()
    assert table.counts == {"good": 270 - poor, "poor": poor, "ungradable": 0, "failed": 30}
    assert table.causes.commonest(3) == [("truncated at byte N", 30)]
    assert table.reasons.commonest(1) == [("blur", poor), ("others", poor)]
    spread = table.columns[-1]["whole"]
    assert spread["median"] == pytest.approx(whole["vessel_density"].median())
    values = whole["vessel_density"].dropna().clip(spread["low"], spread["high"])
    assert spread["bars"] == np.histogram(values, 30)[0].tolist()


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with browser_tab() as tab:
        yield tab


@pytest.fixture
def tab(browser, tmp_path):
    browser.goto(write_page(tmp_path / "report.html", results(120)))
    return browser


def cells(tab, heading):
    column = tab.locator("#images th").all_text_contents().index(heading) + 1
    return tab.locator(f"#images td:nth-child({column})").all_text_contents()


SEARCHES = [
    ("clinic A", "site", {"clinic A"}),
    ("CLINIC  b", "site", {"clinic B"}),
    ("clinic D", "site", set()),
    ("ward A", "ward", {"A"}),
    ("p1", "a", {"p1"}),
    ("a7.jpg p7", "a", {"p7"}),
    ("a11.jp", "a", {"p11"}),
    ("(.*", "a", set()),
]


@pytest.mark.parametrize(("query", "heading", "found"), SEARCHES)
def test_a_search_takes_the_strictest_reading_that_finds_anything(tab, query, heading, found):
    tab.fill("#search", query)
    assert set(cells(tab, heading)) == found


def test_histograms_follow_the_filter_with_a_true_median(tab):
    def shown():
        return [
            *tab.locator(".histogram .n, .marks span").all_text_contents(),
            tab.get_attribute("path", "d"),
        ]

    table, whole = results(120), shown()
    assert whole[:3:2] == ["n = 108", f"median {table['vessel_density'].median():.3f}"]
    tab.fill("#search", "clinic B")
    chosen = table.query("site == 'clinic B'")["vessel_density"]
    assert shown()[:3:2] == ["n = 36", f"median {chosen.median():.3f}"]
    assert shown()[-1] != whole[-1]
    tab.fill("#search", "batch")  # All the rows again, but now counted by the browser.
    assert shown() == whole


def test_a_manifests_numbers_sort_as_numbers_and_empty_cells_go_last(tab):
    tab.get_by_role("button", name="age", exact=True).click()
    assert cells(tab, "age") == [str(age) for age in range(1, 51)]
    tab.get_by_role("button", name="age", exact=True).click()
    assert cells(tab, "age")[0] == "119"


def test_controls_and_table_agree_after_going_back(tab):
    tab.fill("#search", "clinic C")
    tab.select_option("#outcome", "failed")
    tab.get_by_role("link", name="Table").click()
    before = cells(tab, "Source")
    tab.goto("about:blank")
    tab.go_back()
    assert (tab.input_value("#search"), tab.input_value("#outcome")) == ("clinic C", "failed")
    assert cells(tab, "Source") == before == [f"batch/a{i}.jpg" for i in (29, 59, 89, 119)]


def test_a_count_shows_that_many_rows_whatever_was_searched(tab):
    tab.fill("#search", "p1")
    tab.click(".count.failed")
    assert (tab.text_content(".count.failed b"), len(cells(tab, "Source"))) == ("12", 12)


def test_files_that_were_passed_over_are_counted_and_listed(tab):
    assert tab.text_content(".passed") == "3passed over"
    assert tab.locator("#passed td:first-child").all_text_contents() == ["é.txt", "<b>.pdf", "NA"]


def test_the_keyboard_reaches_every_control_and_keeps_its_focus(tab):
    controls = tab.locator("a, button, input, select").count()
    tab.evaluate(
        "window.reached = new Set(); addEventListener('focusin', event => reached.add(event.target))"
    )
    for _ in range(controls):
        tab.keyboard.press("Tab")
    assert tab.evaluate("reached.size") == controls
    for control in (".count.good", "#images th button", "#next", "#next", "#next", "#images td button"):
        tab.locator(control).first.press("Enter")
        assert tab.locator(control).first.evaluate("control => control === document.activeElement")
    assert tab.text_content("#shown").startswith("51 to ")
    assert cells(tab, "Source")[0] in tab.text_content("#command")


def test_a_page_without_rows_opens(browser, tmp_path):
    browser.goto(write_page(tmp_path / "report.html", results(0)))
    assert browser.text_content("#shown") == "No image matches"
