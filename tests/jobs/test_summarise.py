"""Summaries of tables that are written here, so that every figure is known."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fabc_dask
from fabc_dask.cli import main
from fabc_dask.report import groups
from fabc_dask.runtime.review import open_rows
from fabc_dask.store.folder import Folder
from fabc_dask.store.settings import RECORDS_FORMAT, SETTINGS
from tests.released.files import unpack

GOOD = {"status": "ok", "quality": "good", "centring": "macula", "patient": "p", "eye": "L"}
GOOD |= {"decision": "", "corrected": "", "duplicate_of": "", "vessel_density": 0.1, "avr": 0.6}


@pytest.fixture
def results(tmp_path):
    def results(*rows):
        settings = {"output": "results", "format": RECORDS_FORMAT, "definitions": "any", "measurements": True}
        Folder.at(tmp_path).write_json(SETTINGS, settings)
        table = pd.DataFrame([GOOD | {"digest": str(number)} | row for number, row in enumerate(rows)])
        table.to_parquet(tmp_path / "results.parquet", row_group_size=40)
        return tmp_path

    return results


def fabc(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_quartiles_are_those_of_pandas_across_pieces(results, monkeypatch):
    monkeypatch.setattr(groups, "ROWS_AT_ONCE", 16)
    monkeypatch.setattr(groups, "GROUPS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"patient": rng.integers(20, size=150).astype(str), "eye": rng.choice([*"LR"], 150)})
    table["vessel_density"], table["tortuosity"] = np.where(
        rng.random((2, 150)) < 0.2, np.nan, rng.random((2, 150))
    )
    found = fabc_dask.summarise(folder := results(*table.to_dict("records")), by=["patient", "eye"])
    expected = table.groupby(["patient", "eye"]).describe()
    assert list(zip(found["patient"], found["eye"], strict=True)) == list(expected.index)
    for name in "vessel_density", "tortuosity":
        ours = found[[f"{name}_{each}" for each in ("n", "q1", "median", "q3")]]
        np.testing.assert_allclose(ours, expected[name][["count", "25%", "50%", "75%"]])
    written = pd.read_csv(folder / "summary.csv", dtype={"patient": str})
    pd.testing.assert_frame_equal(written, found, check_dtype=False)


def test_it_leaves_out_failed_rejected_ungradable_and_repeated_rows_and_says_so(results):
    folder = results(
        {"digest": "a", "decision": "rejected", "vessel_density": 9},
        {"digest": "a", "vessel_density": 9},
        {"digest": "a", "corrected": "mask", "vessel_density": 0.3},
        {"quality": "poor", "eye": " l"},
        {"quality": "ungradable", "vessel_density": 9},
        {"digest": "a", "eye": "R"},
        {"status": "failed", "patient": "q", "digest": None},
    )
    found = fabc_dask.summarise(folder, by="Subject ID,EYE")
    figures = found[["photographs", "left_out", "share_poor", "vessel_density_median"]]
    np.testing.assert_allclose(figures, [[2, 3, 0.5, 0.2], [1, 0, 0, 0.1], [0, 1, np.nan, np.nan]])
    printed = fabc("summarise", folder, "--by", "patient", "eye").stdout
    for text in "failed: 1", "rejected: 1", "ungradable: 1", "group: 1", "0.200 (0.150-0.250)", "Used 3 of 7":
        assert text in printed


def test_whole_field_values_keep_to_one_centring(results):
    disc = {"centring": "disc", "vessel_density": 0.5, "avr": 0.8}
    folder = results(disc, disc, {}, {"centring": ""}, disc | {"patient": "q"}, *[{"patient": "r"}] * 3)
    found = fabc_dask.summarise(folder, by="patient")
    assert found["photographs"].tolist() == [4, 1, 3]
    assert found["centring"].tolist() == ["macula", "disc", "macula"]
    assert found["vessel_density_median"].tolist() == [0.1, 0.5, 0.1]
    assert found["avr_median"].tolist() == pytest.approx([0.7, 0.8, 0.6])
    assert "not their group's: 3" in found.attrs["notes"][0]
    assert fabc_dask.summarise(folder, by=["patient", "centring"])["vessel_density_n"].sum() == 8


def test_the_file_keeps_cells_as_text_and_replaces_only_itself(results):
    folder = results({"patient": "=1+1", "photographs": "é"})
    for by in "eye", "patient,photographs":
        assert fabc("summarise", folder, f"--by={by}").exit_code == 0
    text = (folder / "summary.csv").read_text("utf-8")
    assert text.startswith('\ufeff"patient","manifest_photographs"')
    assert '"\'=1+1"' in text
    (folder / "summary.csv").write_text("mine")
    assert fabc("summarise", folder).exit_code == 2
    assert (folder / "summary.csv").read_text() == "mine"


def test_a_name_that_the_output_cannot_encode_is_printed_with_escapes(results):
    arguments = ["summarise", str(results({"patient": "Ж"})), "--by", "patient"]
    assert "\\u0416" in CliRunner(charset="cp1252").invoke(main, arguments).stdout


def test_what_cannot_be_summarised_is_refused(results, tmp_path):
    with pytest.raises(fabc_dask.FabcError, match="not the output of"):
        fabc_dask.summarise(tmp_path)
    with pytest.raises(fabc_dask.FabcError, match=r"no column 'visit'.*patient"):
        fabc_dask.summarise(results({}), by="visit")
    (tmp_path / "results.parquet").write_text("cut")
    with pytest.raises(fabc_dask.FabcError, match=r"results\.parquet is damaged"):
        fabc_dask.summarise(tmp_path)


def test_released_folders_are_summarised_by_a_step_and_a_removal_deletes_the_summary(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(tmp_path))
    table = pd.read_parquet("results/results.parquet")
    table.assign(decision="rejected").to_parquet("results/results.parquet")  # A manifest's, and not ours.
    (tmp_path / "job.toml").write_text('[[step]]\ncommand = "summarise"\nfolder = "results"\nby = ["status"]')
    assert "--remeasure" in fabc("run", "job.toml").stdout
    density = pd.read_csv("results/summary.csv", index_col="status")["vessel_density_median"]["ok"]
    assert density == pytest.approx(table.drop_duplicates("digest")["vessel_density"].median())
    (tmp_path / "measured/summary.csv").write_text("mine")
    fabc_dask.remove("measured", "a.png")
    fabc_dask.remove("results", "archive/south/c.jpg")
    assert [path.parent.name for path in tmp_path.glob("*/summary.csv") if "compar" not in str(path)] == [
        "measured"
    ]


def test_a_rejection_that_the_tables_of_a_released_folder_still_lack_counts(tmp_path):
    ledger, reviews = open_rows(Folder.at(folder := unpack(tmp_path) / "results"))
    rejection = {"decision": "rejected", "reason": "", "note": ""}
    reviews.add(reviews.of(ledger.get("archive/south/c.jpg")), rejection)
    assert "Left out as rejected: 1." in fabc_dask.summarise(folder).attrs["notes"]
