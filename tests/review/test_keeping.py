"""What a person did reaches the tables, and outlasts whatever happens to the folder, except a withdrawal."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fabc_dask import FabcError, draw_overlays, ingest, open_dataset, remove, review_results, summarise
from fabc_dask.review.publisher import Publisher
from fabc_dask.runtime.batch import tables
from tests.review.study import ERASE, A, B, C, Page, RefusedError, cells
from tests.runtime.batch.fakes import traces, without_children


@pytest.fixture
def reviewed(study, server, page):
    """A is corrected and accepted, and B rejected. It gives A's corrected density."""
    density = cells(page.correct(A, **ERASE))["vessel_density"]
    page.decide(A, "accepted")
    page.decide(B, "rejected", reason="blurred", note="=Zoë")
    server.close()
    return density


def test_reviews_reach_every_table_and_the_automatic_result_stays(made, study, reviewed):
    before = pd.read_parquet(made[1] / "results/results.parquet").set_index("source")
    csv = pd.read_csv(study.out / "results.csv", index_col="source", encoding="utf-8-sig")
    zarr = xr.open_zarr(study.out / "results.zarr", chunks=None).drop_vars("mask").to_dataframe()
    for table in study.table(), csv, zarr:
        assert table.loc[[A, B], "decision"].tolist() == ["accepted", "rejected"]
        assert (table.at[A, "corrected"], table.at[A, "vessel_density"]) == ("mask", reviewed)
    assert csv.at[B, "decision_note"] == "'=Zoë"
    assert reviewed < before.at[A, "vessel_density"]
    details = pd.read_parquet(study.out / "details.parquet").query("region == 'field' and vessels == 'all'")
    assert details.set_index("source").at[A, "density"] == pytest.approx(reviewed, rel=1e-5)
    lengths = [
        pd.read_csv(root / "results/segments.csv").groupby("source")["length_px"].sum()
        for root in (made[1], study.root)
    ]
    assert (lengths[1] < lengths[0]).tolist() == [True, False, False]
    assert study.table().loc[C].equals(before.loc[C])
    automatic = cv2.imread(study.out / before.at[A, "mask"])
    assert automatic[120:180, 200:400].any()
    for column in "mask", "artery_vein":
        assert not study.picture(A, column)[120:180, 200:400].any()
        assert np.array_equal(study.picture(A, column).any(axis=2)[200:], automatic.any(axis=2)[200:])
    with without_children():
        assert ingest(study.out / "corrected/labels.csv", study.root / "store")["subject"].tolist() == ["p1"]
    label = open_dataset(study.root / "store")["label"].values.squeeze()
    assert np.array_equal(label, study.picture(A, "mask").any(axis=2))


def test_summarise_catches_up_with_a_review_that_was_killed(study, server, page, monkeypatch):
    monkeypatch.setattr(Publisher, "close", lambda self: self._timer.cancel())
    page.decide(B, "rejected")
    server.close()
    assert study.table().at[B, "decision"] == ""
    with review_results(study.out, wait=False) as again:
        assert Page(again.url).get("find", query={"where": [["decision", "=", "rejected"]]})["matching"] == 1
    assert summarise(study.out, by="patient")["photographs"].tolist()[:2] == [1, 1]
    assert study.table().at[B, "decision"] == "rejected"


def test_reviews_follow_a_renamed_file_and_outlast_repairs(study, reviewed):
    (study.archive / "a.png").rename(study.archive / "z.png")
    shutil.copy(study.archive / "b.png", study.archive / "0.png")
    for lost in "masks", "corrected", "fabc-job/results":
        shutil.rmtree(study.out / lost)
        table = study.segment(study.archive).rename(lambda name: name.removeprefix("archive/"))
        assert table["decision"][table["decision"] != ""].to_dict() == {
            "z.png": "accepted",
            "b.png": "rejected",
        }
        assert table.at["z.png", "vessel_density"] == reviewed
        assert [path.name for path in study.out.glob("corrected/masks/**/*.png")] == ["z.png.png"]
        assert (study.out / table.at["z.png", "mask"]).exists()


def test_a_changed_photograph_sets_its_review_aside_until_it_is_back(study, reviewed):
    pixels = cv2.imread(path := study.archive / "a.png")
    cv2.imwrite(path, pixels[::-1, ::-1])
    row = study.segment().loc[A]
    assert (row["decision"], row["corrected"], row["mask"]) == ("", "", f"masks/{A}.png")
    assert row["set_aside"].startswith("the photograph has changed since it was accepted and corrected at 20")
    assert not list(study.out.glob("corrected/**/*.*"))
    cv2.imwrite(path, pixels)
    row = study.segment().loc[A]
    assert (row["decision"], row["vessel_density"], row["set_aside"]) == ("accepted", reviewed, "")


def test_a_withdrawal_takes_its_reviews_and_leaves_the_others(study, reviewed):
    digests = study.table()["digest"]
    remove(study.out, B)
    with pytest.raises(FabcError, match="has no row"):
        remove(study.out, B)
    assert not traces(study.out, "blurred", "=Zo", "b.png", digests[B])
    assert study.table().at[A, "vessel_density"] == reviewed
    remove(study.out, where={"decision": "accepted"})
    assert not traces(study.out, "accepted", "a.png", digests[A])
    assert not list(study.out.glob("fabc-job/corrections/*/*")) + list(study.out.glob("corrected/**/*.*"))


def test_a_lost_record_stops_every_job_and_is_named(study, reviewed):
    for number, record in enumerate(sorted(study.out.glob("fabc-job/reviews/*"))):
        whole = record.read_bytes()
        record.write_bytes(whole[:-9]) if number == 1 else record.unlink()
        for job in study.segment, lambda: remove(study.out, C), lambda: summarise(study.out):
            with pytest.raises(FabcError, match=f"{record.name} is missing or damaged") as stopped:
                job()
        record.write_bytes(whole)
    record.write_text(str(stopped.value).rpartition(" ")[2] + "\n")  # The last is given up.
    assert study.segment().loc[[A, B], "decision"].tolist() == ["accepted", ""]


def test_other_definitions_allow_decisions_and_a_remeasure_keeps_corrections(study, reviewed, monkeypatch):
    monkeypatch.setattr(tables, "DEFINITIONS", 99)
    with review_results(study.out, wait=False) as server:
        Page(server.url).decide(C, "accepted")
        with pytest.raises(RefusedError, match="--remeasure"):
            Page(server.url).correct(C, **ERASE)
    table = study.segment(remeasure=True)
    assert (table.at[C, "decision"], table.at[A, "vessel_density"]) == ("accepted", reviewed)


def test_an_edited_png_is_measured_and_can_be_put_back(study):
    before, path = study.table(), study.out / f"masks/{A}.png"
    original, mask = path.read_bytes(), cv2.imread(path)
    mask[:300] = 0
    cv2.imwrite(path, mask)
    colours = study.picture(B, "artery_vein")
    cv2.imwrite(study.out / before.at[B, "artery_vein"], colours[..., ::-1])
    cv2.imwrite(study.out / before.at[C, "mask"], study.picture(C, "mask"))  # Only saved again.
    table = study.segment()
    assert table.loc[[A, B, C], "corrected"].tolist() == ["mask", "artery_vein", ""]
    assert table.at[A, "vessel_density"] < 0.7 * before.at[A, "vessel_density"]
    assert np.array_equal(cv2.imread(path), mask)
    assert np.array_equal(study.picture(B, "artery_vein"), colours[..., ::-1])

    path.write_bytes(original)
    (study.out / before.at[B, "artery_vein"]).unlink()  # A loss is no way back.
    table = study.segment()
    assert table.loc[A].equals(before.loc[A])
    assert table.at[B, "corrected"] == study.segment().at[B, "corrected"] == "artery_vein"


def test_edits_of_files_add_to_corrections_and_the_way_back_undoes_both(made, study, reviewed):
    for key, rows in (f"masks/{A}.png", np.s_[400:]), (f"corrected/masks/{A}.png", np.s_[250:300]):
        mask = cv2.imread(study.out / key)
        mask[rows] = 0
        cv2.imwrite(study.out / key, mask)
    study.segment()
    mask = study.picture(A, "mask")
    assert [part.any() for part in (mask[120:180, 200:400], mask[250:300], mask[300:400], mask[400:])] == [
        0,
        0,
        1,
        0,
    ]
    with review_results(study.out, wait=False) as server:
        Page(server.url).correct(A, action="automatic")
    assert study.segment().at[A, "corrected"] == ""
    assert np.array_equal(study.picture(A, "mask"), cv2.imread(made[1] / f"results/masks/{A}.png"))


def test_overlay_draws_all_rows_or_those_that_match_as_they_are_corrected(study, reviewed):
    [path] = draw_overlays(study.out, where={"Decision": "ACCEPTED"})
    tinted = (cv2.imread(path) != cv2.imread(study.archive / "a.png")).any(axis=2)
    assert (tinted[120:180, 200:400].any(), tinted[400:500, 200:400].any()) == (False, True)
    assert cv2.imread(*draw_overlays(study.out, A, explain=True)).shape[1] > 1000
    (study.archive / "b.png").unlink()
    drawn = draw_overlays(study.out)
    assert (len(drawn), [B in line for line in drawn.failures]) == (2, [True])
    with pytest.raises(FabcError, match="nothing was drawn"):
        draw_overlays(study.out, where={"patient": "nobody"})
