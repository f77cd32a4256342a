import csv
import json
import os

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fabc_dask.errors import FabcError
from fabc_dask.jobs import segment
from fabc_dask.jobs.ingest import ingest
from fabc_dask.runtime.batch import backlog
from fabc_dask.store import arrays
from fabc_dask.store import table as table_module
from fabc_dask.store.dataset import open_dataset
from fabc_dask.store.models import load_model, save_model
from tests.phantom import draw_eye
from tests.runtime.batch import fakes
from tests.runtime.batch.fakes import FakeModel, assert_complete, draw, draw_archive, run


@pytest.fixture(autouse=True)
def quick_unless_isolation_matters(request):
    if "bad_files" not in request.node.name:
        request.getfixturevalue("quick")


def read_rows(out):
    with open(out / "results.csv", encoding="utf-8-sig", newline="") as file:
        return {row["source"]: row for row in csv.DictReader(file)}


@pytest.mark.filterwarnings("error")
def test_awkward_names_each_keep_their_own_mask(archive, out):
    names = ["a.1.png", "a.2.png", "a.1.PNG", "é ö/眼 [1].png", "x" * 251 + ".png", "b:c.png"]
    masks = {name: draw(archive / name, seed, (33 + seed, 50 - seed)) for seed, name in enumerate(names)}
    (archive / "Thumbs.db").write_bytes(b"x")
    table = run(archive, out, probabilities=True)
    assert_complete(out, masks)
    grey = cv2.imread(out / table["probability"][0], cv2.IMREAD_UNCHANGED)
    assert np.array_equal(grey, cv2.imread(archive / table["source"][0])[..., 1])
    assert list(pd.read_csv(out / "passed_over.csv")["name"]) == ["Thumbs.db"]
    record = json.loads((out / "run.json").read_text())
    assert record["settings"]["model"] == "fake"
    assert record["versions"]["numpy"] == np.__version__


def test_the_store_keeps_masks_that_are_not_written_as_png(archive, out):
    mask = draw(archive / "a.png")
    assert list(run(archive, out, masks=False)["mask"]) == [""]
    assert not (out / "masks").exists()
    assert np.array_equal(xr.open_zarr(out / "results.zarr")["mask"].sel(source="a.png"), mask)


def test_bad_files_fail_with_their_cause_and_the_job_goes_on(archive, out):
    for name, act in {"bug": fakes.RAISE, "crash": fakes.CRASH, "good": 0, "hang": fakes.HANG}.items():
        draw(archive / f"{name}.png", act=act)
    (archive / "empty.png").touch()
    errors = run(archive, out, timeout=1.5).set_index("source")["error"]
    assert errors.to_dict() == {
        "bug.png": "ZeroDivisionError: a bug",
        "crash.png": "it ended the process that worked on it (Segmentation fault)",
        "empty.png": "the file is empty",
        "good.png": "",
        "hang.png": "not finished after 1.5 s",
    }


def test_a_job_of_nothing_but_failures_still_has_its_tables(archive, out):
    archive.mkdir()
    (archive / "empty.png").touch()
    run(archive, out)
    assert xr.open_zarr(out / "results.zarr")["status"].values.tolist() == ["failed"]
    assert read_rows(out)["empty.png"]["height"] == ""


def test_a_rerun_does_only_new_changed_and_failed_files(archive, out, calls):
    masks = draw_archive(archive, 4)
    (archive / "3.png").touch()
    assert calls(archive, out) == 4
    assert calls(archive, out) == 0
    masks["0/0000.png"] = draw(archive / "0/0000.png", 9, (32, 33))
    masks |= {name: draw(archive / name, 10) for name in ("3.png", "4.png")}
    (archive / "1/0001.png").unlink()
    assert calls(archive, out) == 3
    assert_complete(out, masks)


def test_a_file_that_goes_bad_loses_its_old_mask(archive, out):
    draw(archive / "a.png")
    run(archive, out)
    (archive / "a.png").write_bytes(b"")
    assert list(run(archive, out)["status"]) == ["failed"]
    assert not list((out / "masks").iterdir())
    assert not list((out / "results.zarr/mask").glob("c*"))


def test_manifest_columns_stay_text_and_can_be_corrected(archive, out, calls):
    draw(archive / "=1+1.png")
    draw(archive / "b.png")
    manifest = archive / "list.csv"
    manifest.write_text("file,patient,status,µm/px,dioptres\n=1+1.png,007,@home,5,-1.5\nb.png,008,,5,2\n")
    calls(manifest, out)
    row = read_rows(out)["'=1+1.png"]
    assert [row[name] for name in ("patient", "status", "manifest_status", "dioptres")] == [
        "007",
        "ok",
        "'@home",
        "-1.5",
    ]
    manifest.write_text(manifest.read_text().replace("007", "0070"))
    (archive / "b.png").unlink()
    assert calls(manifest, out) == 0
    table = pd.read_parquet(out / "results.parquet")
    assert table[["source", "status", "patient"]].values.tolist() == [
        ["=1+1.png", "ok", "0070"],
        ["b.png", "ok", "008"],
    ]
    found = xr.open_zarr(out / "results.zarr").sel(source="=1+1.png").load()
    assert (found["patient"], found["µm-px"]) == ("0070", "5")


def test_a_manifest_cannot_steer_a_mask_out_of_the_output(archive, out, tmp_path):
    masks = {"../../a.png": draw(tmp_path / "a.png")}
    (archive / "lists").mkdir(parents=True)
    (archive / "lists/list.csv").write_text("file\n../../a.png\n")
    table = run(archive / "lists/list.csv", out)
    assert (out / table["mask"][0]).resolve().parent == out / "masks"
    assert_complete(out, masks)


def test_a_folder_that_could_not_be_listed_gives_way_to_its_images(archive, out, monkeypatch):
    masks = draw_archive(archive, 2)
    list_folder = os.scandir

    def forbid(url):
        if str(url).endswith("/1"):
            raise PermissionError
        return list_folder(url)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", forbid)
        assert list(run(archive, out)["status"]) == ["ok", "failed"]
    run(archive, out)
    assert_complete(out, masks)


@pytest.mark.parametrize(
    "change", [{"model": FakeModel("other")}, {"bright_vessels": True}, {"probabilities": True}], ids=str
)
def test_other_settings_are_refused_and_change_nothing(archive, out, change):
    draw(archive / "a.png")
    run(archive, out)
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    with pytest.raises(FabcError, match=f"another {next(iter(change))} setting"):
        run(archive, out, **change)
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("*")}


def test_files_that_are_not_ours_are_never_replaced(archive, out):
    draw(archive / "a.png")
    out.mkdir()
    (out / "results.csv").write_text("mine")
    with pytest.raises(FabcError, match=r"results\.csv was not written by"):
        run(archive, out)
    (out / "results.csv").rename(out / "notes.csv")
    run(archive, out)
    draw(out / "masks/a.png.png", 5)
    corrected = (out / "masks/a.png.png").read_bytes()
    draw(archive / "a.png", 1)
    assert "the photograph has changed" in run(archive, out)["set_aside"][0]
    assert (out / "set-aside/a.png.edits/masks-1.png").read_bytes() == corrected
    assert (out / "notes.csv").read_text() == "mine"


def test_an_output_inside_the_input_is_not_read(archive):
    masks = {"a.png": draw(archive / "a.png")}
    for _ in range(2):
        run(archive, archive / "out")
    assert_complete(archive / "out", masks)


@pytest.mark.parametrize("exists", [False, True])
def test_an_input_without_images_leaves_no_output(archive, out, exists):
    if exists:
        archive.mkdir()
    with pytest.raises(FabcError, match="archive"):
        run(archive, out)
    assert not out.exists()


def test_an_archive_that_is_unmounted_stops_the_job_and_fails_no_image(archive, out, monkeypatch):
    masks = draw_archive(archive, 3)
    list_rows = segment.list_rows

    def list_and_unmount(*arguments):
        yield from list_rows(*arguments)
        archive.rename(archive.with_name("away"))

    with monkeypatch.context() as patch:
        patch.setattr(segment, "list_rows", list_and_unmount)
        with pytest.raises(FabcError, match="cannot reach"):
            run(archive, out)
    assert not any(b'"failed"' in record.read_bytes() for record in (out / "fabc-job/results").iterdir())
    archive.with_name("away").rename(archive)
    run(archive, out)
    assert_complete(out, masks)


def test_a_store_is_segmented_inside_its_own_fields_of_view(archive, out, tmp_path):
    archive.mkdir()
    photograph = draw_eye()[0]
    cv2.imwrite(archive / "eye.png", photograph[..., ::-1])
    ingest(archive, tmp_path / "eyes.zarr")
    run(tmp_path / "eyes.zarr", out)
    fov = open_dataset(tmp_path / "eyes.zarr")["fov"][0].values
    assert_complete(out, {"eye": (photograph[..., 1] < 100) & fov})


def test_a_rerun_repeats_the_inputs_the_model_and_the_switches(archive, out, monkeypatch):
    archive.mkdir()
    cv2.imwrite(archive / "a.png", draw_eye()[0][..., ::-1])
    save_model(load_model("nguyen"), archive.parent / "own.json")
    monkeypatch.chdir(archive.parent)
    segment.segment_files("archive", out, model="own.json", masks=False, measurements=False)
    cv2.imwrite(archive / "b.png", draw_eye(1)[0][..., ::-1])
    monkeypatch.chdir(archive)
    table = segment.segment_files(out=out)
    assert table[["source", "status", "mask"]].values.tolist() == [["a.png", "ok", ""], ["b.png", "ok", ""]]
    assert json.loads((out / "run.json").read_text())["method"] == "nguyen"
    with pytest.raises(FabcError, match="no run that can be repeated"):
        segment.segment_files(out=out / "new")


def test_work_begins_during_the_listing_and_tables_come_in_pieces(archive, out, monkeypatch):
    masks, started, list_rows = draw_archive(archive, 90), [], segment.list_rows

    def watched(*arguments):
        for row in list_rows(*arguments):
            started.append(len(list(out.glob("masks/*/*"))))
            yield row

    monkeypatch.setattr(backlog, "FIRST_ROWS", 4)
    monkeypatch.setattr(backlog, "READ_AHEAD", 1)
    for module in (arrays, table_module):
        monkeypatch.setattr(module, "ROWS_PER_CHUNK", 32)
    monkeypatch.setattr(table_module, "ROWS_PER_PARSE", 8)
    monkeypatch.setattr(segment, "list_rows", watched)
    assert str(run(archive, out, load=False, measurements=False)).startswith("90 done, 0 failed")
    assert started[-1] > 0
    assert_complete(out, masks)


def test_a_few_images_need_no_dask(archive, out, processes):
    draw_archive(archive, 2)
    job = processes.segment(archive, out)
    assert job.communicate() == ("\n", "")
    assert job.returncode == 0
