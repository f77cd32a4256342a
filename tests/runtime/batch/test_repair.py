"""A rerun finds what is missing or damaged, makes it again, and says so."""

import shutil

import cv2
import numpy as np
import pytest

from fabc_dask import FabcError, ingest, open_dataset, remove, store_features
from tests.runtime.batch.fakes import assert_complete, draw, draw_archive, read_table, run
from tests.runtime.batch.test_identity import edit
from tests.runtime.batch.test_ingest import assert_holds, draw_set

pytestmark = pytest.mark.usefixtures("quick")


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def flip(path):
    data = bytearray(path.read_bytes())
    data[min(len(data) // 2, 90)] ^= 4
    path.write_bytes(data)


def shrink(path):
    cv2.imwrite(path, np.zeros((9, 9), np.uint8))


def outputs(out):
    paths = [*out.glob("[mp][ar]*/*/*"), *out.glob("*.csv"), *out.glob("results.zarr/*/c*")]
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("harm", "keys"),
    [
        (delete, ["results.zarr"]),
        (delete, ["results.zarr", "masks", "results.csv"]),
        (delete, ["masks/1/0001.png.png", "probabilities/2/0002.png.png", "fabc-job/segments/0"]),
        (cut, ["masks/1/0001.png.png", "results.zarr/mask/c.0.0.0", "fabc-job/segments/2"]),
        (flip, ["masks/1/0001.png.png", "results.zarr/mask/c.0.0.0", "probabilities/2/0002.png.png"]),
        (shrink, ["masks/1/0001.png.png"]),
        (cut, ["fabc-job/results/000000001.jsonl", "fabc-job/settings.json", "fabc-job/leases/000001.json"]),
        (flip, ["fabc-job/results/000000001.jsonl"]),
    ],
    ids=lambda value: getattr(value, "__name__", None) or " ".join(value),
)
def test_what_is_missing_or_damaged_is_made_again(archive, out, calls, caplog, harm, keys):
    draw_archive(archive, 3)
    calls(archive, out, probabilities=True, segments=True)
    before = outputs(out)
    for key in keys:
        harm(out / key)
    calls(archive, out)
    assert outputs(out) == before
    assert "missing or damaged" in caplog.text
    caplog.clear()
    assert calls(archive, out) == 0
    assert "damaged" not in caplog.text


def test_a_row_whose_records_are_all_damaged_comes_back(archive, out):
    masks = draw_archive(archive, 3)
    run(archive, out)
    for record in out.glob("fabc-job/results/*"):
        flip(record)
    with pytest.raises(FabcError, match=r"0\.jsonl is missing or damaged"):
        remove(out, "1/0001.png")
    run(archive, out)
    assert_complete(out, masks)


def test_an_edit_outlasts_every_repair(archive, out, caplog):
    masks = draw_archive(archive, 2)
    run(archive, out, probabilities=True)
    edited = edit(png := out / "masks/0/0000.png.png")
    run(archive, out)
    assert "edited, and kept (1)" in caplog.text
    for lost in ("results.zarr", "probabilities", "fabc-job/results"):
        delete(out / lost)
        assert set(run(archive, out)["status"]) == {"ok"}
        assert png.read_bytes() == edited
    png.unlink()
    run(archive, out)
    assert_complete(out, masks)


def test_rows_of_earlier_inputs_are_repaired_too_or_keep_their_numbers(archive, out):
    masks = {name: draw(archive / "north" / name, seed) for seed, name in enumerate(("a.png", "b.png"))}
    run(archive / "north", out, masks=False)
    masks["c.png"] = draw(archive / "south/c.png", 5)
    (archive / "north/b.png").rename(archive / "away.png")
    delete(out / "results.zarr")
    run(archive / "south", out)
    table = read_table(out)
    assert table["status"].to_dict() == {"a.png": "ok", "b.png": "failed", "c.png": "ok"}
    assert "is lost" in table["error"]["b.png"]
    assert table["height"]["b.png"] == 40
    (archive / "away.png").rename(archive / "north/b.png")
    assert set(run(archive / "north", out)["status"]) == {"ok"}


def test_a_copied_output_and_touched_inputs_need_no_work(archive, out, calls, caplog):
    masks = draw_archive(archive, 3)
    calls(archive, out)
    copy = shutil.copytree(out, out.with_name("copy"), copy_function=shutil.copyfile)
    (archive / "0/0000.png").touch()
    assert calls(archive, copy) == 0
    assert "damaged" not in caplog.text
    assert_complete(copy, masks)


def test_a_store_gets_back_its_pixels_and_features(archive, out):
    drawn = draw_set(archive, {"a": (120, 128), "b": (90, 100)})
    ingest(archive, out)
    store_features(out)
    features = open_dataset(out)["features"].values
    cut(out / "label/c/0/0/0/0")
    flip(out / "features/c/1/0/0/0")
    ingest(archive, out)
    assert_holds(open_dataset(out), drawn)
    store_features(out)
    np.testing.assert_array_equal(open_dataset(out)["features"], features)
