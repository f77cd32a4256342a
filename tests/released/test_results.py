"""Results of release 0.1.0 open whole, lose rows on request, and are brought up to date by one command."""

import itertools
from pathlib import Path
from unittest import mock

import cv2
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import fabc_dask
from fabc_dask.cli import main
from fabc_dask.findings.columns import MEASURED, dtypes
from tests.released.files import unpack
from tests.runtime.batch.fakes import killed_after, traces, without_children

GONE = "archive/south/c.jpg"


@pytest.fixture(autouse=True)
def _quick():
    with without_children():
        yield


def rows(out):
    return pd.read_parquet(f"{out}/results.parquet")


def masks(out):
    """By digest: the PNG file's bytes, and the pixels in Zarr."""
    stored = xr.open_zarr(f"{out}/results.zarr", chunks=None)["mask"]
    return {
        row.digest: (Path(out, row.mask).read_bytes(), stored.sel(source=row.source).values.tobytes())
        for row in rows(out).query("status == 'ok'").itertuples()
    }


@pytest.mark.parametrize("moved", [False, True])
def test_adding_is_refused_until_the_masks_are_measured_again(tmp_path, monkeypatch, moved):
    monkeypatch.chdir(unpack(tmp_path, moved))
    before, kept = rows("results"), masks("results")
    assert fabc_dask.status("results").state == "finished"
    refusal = CliRunner().invoke(main, ["segment", "manifest.csv", "--out", "results"])
    assert refusal.exit_code == 2
    assert f"fabc segment --out {Path('results').absolute()} --remeasure" in refusal.output
    assert rows("results").equals(before)

    Path("results/details.csv").write_text("mine")
    with pytest.raises(fabc_dask.FabcError, match=r"details\.csv was not written by"):
        fabc_dask.segment_files("manifest.csv", "results", remeasure=True)
    Path("results/details.csv").unlink()

    with mock.patch("fabc_dask.methods.model.Model.segment", None):
        fabc_dask.segment_files("manifest.csv" if moved else None, "results", remeasure=True)
    assert masks("results") == kept
    fabc_dask.segment_files("manifest.csv", "fresh", model="cascade", segments=True, probabilities=True)
    after, fresh = rows("results"), rows("fresh")
    pd.testing.assert_frame_equal(after[list(dtypes(MEASURED))], fresh[list(dtypes(MEASURED))], rtol=0.02)
    given = list(before)[list(before).index("digest") :]
    pd.testing.assert_frame_equal(after[["source", *given]], before[["source", *given]], check_dtype=False)


def test_a_row_whose_photograph_is_gone_keeps_its_mask_and_shows_no_earlier_values(released):
    mask = Path(f"results/masks/{GONE}.png").read_bytes()
    Path(GONE).unlink()
    fabc_dask.segment_files(out="results", remeasure=True)
    row = rows("results").set_index("source").loc[GONE]
    assert (row["status"], row["quality"]) == ("failed", "")
    assert "measured again" in row["error"]
    assert pd.isna(row["vessel_density"])
    assert Path(f"results/masks/{GONE}.png").read_bytes() == mask


def test_a_removal_leaves_the_other_rows_as_they_were_wherever_it_is_interrupted(released):
    before, segments = rows("results"), pd.read_csv("results/segments.csv")
    kept = {digest: mask for digest, mask in masks("results").items() if digest != before["digest"].iloc[0]}
    first = before["source"].iloc[0]
    for changes in itertools.count(0, 5):
        with killed_after(changes) as killed:
            fabc_dask.remove("results", first)
        if not killed:
            break
    assert changes > 5
    after = rows("results")
    left = before[before["digest"] != before["digest"].iloc[0]].reset_index(drop=True)
    pd.testing.assert_frame_equal(after[list(before)], left, check_dtype=False)
    others = segments[segments["source"].isin(left["source"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("results/segments.csv"), others)
    assert "avr" not in after
    assert masks("results") == kept
    assert traces(Path("results"), first) == []


def test_double_rows_are_kept_and_the_second_names_the_first(released):
    before, kept = rows("doubled"), masks("doubled")
    assert list(before["source"][:4]) == ["a.jpg", "b.jpg", "north/a.jpg", "north/b.jpg"]
    cv2.imwrite("archive/north/new.png", cv2.imread(GONE)[::-1])
    fabc_dask.segment_files(["archive/north", "archive/south"], "doubled", remeasure=True)
    after = rows("doubled")
    assert list(after["source"]) == [*before["source"], "north/new.png"]
    assert list(after["duplicate_of"][:4]) == ["", "", "a.jpg", "b.jpg"]
    assert kept.items() < masks("doubled").items()


def test_a_manifest_keeps_a_column_whose_name_we_have_come_to_use(released):
    for record in Path("results/fabc-job/results").iterdir():
        record.write_text(record.read_text().replace('"patient"', '"eye_side"'))
    manifest = Path("manifest.csv")
    manifest.write_text(manifest.read_text().replace("patient", "eye_side"))
    given = rows("results")["patient"]
    fabc_dask.segment_files(out="results", remeasure=True)
    assert list(rows("results")["eye_side"]) == list(given)
    assert "fabc_eye_side" in rows("results")


def test_measured_masks_are_measured_again_on_request(released):
    options = {"photographs": "archive/north", "segments": True}
    with pytest.raises(fabc_dask.FabcError, match="--remeasure"):
        fabc_dask.measure_files("drawn/north", "measured", **options)
    fabc_dask.measure_files("drawn/north", "measured", remeasure=True, **options)
    fabc_dask.measure_files("drawn/north", "fresh", **options)
    pd.testing.assert_frame_equal(rows("measured"), rows("fresh"))
