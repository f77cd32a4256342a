import pickle
import shutil

import cv2
import numpy as np
import pytest
import xarray as xr

from fabc_dask.api.features import image_features
from fabc_dask.errors import FabcError
from fabc_dask.jobs import ingest as ingesting
from fabc_dask.jobs.features import store_features
from fabc_dask.jobs.ingest import ingest
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.store.dataset import open_dataset, pixel_digest, read_image
from tests.phantom import draw_eye

pytestmark = pytest.mark.usefixtures("quick")


def draw_set(folder, shapes, seed=0):
    """Write a labelled image for each name in `shapes`, and return what was drawn."""
    drawn = {name: draw_eye(seed + number, shape) for number, (name, shape) in enumerate(shapes.items())}
    for name, (photograph, vessels, fov) in drawn.items():
        for kind, pixels in {
            "images": photograph[..., ::-1],
            "labels": vessels * 255,
            "masks": fov * 255,
        }.items():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(folder / kind / f"{name}.png", pixels.astype(np.uint8))
    return drawn


def assert_holds(dataset, drawn):
    assert list(dataset["image"].values) == list(drawn)
    for number, (photograph, vessels, fov) in enumerate(drawn.values()):
        image = read_image(pickle.loads(pickle.dumps(dataset.isel(image=number))))
        for found, wanted in zip(
            (image.photograph, *image.labels, image.fov), (photograph, vessels, fov), strict=True
        ):
            assert np.array_equal(found, wanted)
        assert dataset["digest"].values[number] == pixel_digest(photograph)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "eyes.zarr"


@pytest.mark.filterwarnings("error")
def test_images_of_mixed_sizes_come_back_as_they_went_in(tmp_path, store):
    drawn = draw_set(tmp_path / "set", {"a": (120, 128), "b": (1100, 1040), "c": (90, 200)})
    assert list(ingest(tmp_path / "set", store)["status"]) == ["ok"] * 3
    plain = xr.open_zarr(store)
    assert dict(plain.sizes) == {"image": 3, "y": 1100, "x": 1040, "channel": 3, "observer": 1}
    for dataset in (open_dataset(store), open_dataset(plain), plain.compute()):
        assert_holds(dataset, drawn)
    assert len(pickle.dumps(open_dataset(store).isel(image=1))) < 20_000
    assert len(list((store / "photograph").glob("c*"))) == 3


def test_a_missing_label_is_reported_and_a_bad_one_fails(tmp_path, store, caplog):
    draw_set(tmp_path / "set", dict.fromkeys(("good", "none", "small"), (120, 128)))
    (tmp_path / "set/labels/none.png").unlink()
    cv2.imwrite(tmp_path / "set/labels/small.png", np.eye(60, dtype=np.uint8) * 255)
    table = ingest(tmp_path / "set", store).set_index("image")
    assert "none: has no label" in caplog.text
    assert "small.png: the label is 60 x 60" in table["error"]["small"]
    assert open_dataset(store)["labelled"].to_pandas()[0].to_dict() == {"good": True, "none": False}


def test_sources_are_appended_and_changes_leave_nothing_behind(tmp_path, store):
    drawn = draw_set(tmp_path / "one", {"a": (150, 150), "b": (120, 128)})
    ingest(tmp_path / "one", store)
    untouched = (store / "photograph/c.1.0.0.0").stat().st_mtime_ns
    drawn |= draw_set(tmp_path / "two", {"a longer name": (100, 170)}, seed=3)
    assert list(ingest(tmp_path / "two", store, cluster=Cluster(workers=1))["image"]) == ["a longer name"]
    drawn |= draw_set(tmp_path / "one", {"a": (80, 80)}, seed=4)
    ingest(tmp_path / "one", store)
    assert_holds(open_dataset(store), drawn)
    assert not open_dataset(store)["photograph"][0, 80:].values.any()
    assert (store / "photograph/c.1.0.0.0").stat().st_mtime_ns == untouched
    (tmp_path / "one/labels/a.png").unlink()
    ingest(tmp_path / "one", store)
    assert not open_dataset(store)["label"][0].values.any()


def test_another_source_cannot_replace_an_image_of_the_same_name(tmp_path, store):
    drawn = draw_set(tmp_path / "one", {"01": (120, 128)})
    ingest(tmp_path / "one", store)
    shutil.rmtree(tmp_path / "one")
    draw_set(tmp_path / "two", {"00": (120, 128), "01": (120, 128)}, seed=5)
    with pytest.raises(FabcError, match="already holds 01"):
        ingest(tmp_path / "two", store)
    assert_holds(open_dataset(store), drawn)


def test_images_of_an_unfinished_ingest_are_not_shown(tmp_path, store, monkeypatch, caplog):
    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(ingesting.LabelledStore, "publish", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                ingest(tmp_path / "set", store)

    drawn = draw_set(tmp_path / "set", {"a": (120, 128), "b": (120, 128)})
    interrupted()
    with pytest.raises(FabcError, match="unfinished"):
        open_dataset(store)
    ingest(tmp_path / "set", store)
    changed = draw_set(tmp_path / "set", {"a": (140, 128)}, seed=7)
    interrupted()
    assert_holds(open_dataset(store), {"b": drawn["b"]})
    assert "1 images are left out" in caplog.text
    ingest(tmp_path / "set", store)
    assert_holds(open_dataset(store), drawn | changed)


def test_what_is_no_store_is_neither_opened_nor_written(tmp_path, store):
    draw_set(tmp_path / "set", {"a": (120, 128)})
    with pytest.raises(FabcError, match="does not exist"):
        open_dataset(store)
    with pytest.raises(FabcError, match="is not a store"):
        open_dataset(tmp_path / "set")
    with pytest.raises(FabcError, match="was not written by"):
        ingest(tmp_path / "set", tmp_path)
    ingest(tmp_path / "set", store)
    metadata = store / "zarr.json"
    metadata.write_text(metadata.read_text().replace('"fabc_format_version": 1', '"fabc_format_version": 2'))
    with pytest.raises(FabcError, match="upgrade"):
        open_dataset(store)


def test_stored_features_equal_the_lazy_ones_and_go_when_their_image_changes(tmp_path, store):
    def assert_current():
        dataset = open_dataset(store)
        assert dataset["has_features"].all()
        for number in range(2):
            lazy = image_features(dataset.isel(image=number)).compute(scheduler="synchronous")
            stored = dataset["features"][number].values
            assert list(dataset["feature"].values) == list(lazy["feature"].values)
            assert np.array_equal(stored[:, : lazy.shape[1], : lazy.shape[2]], lazy)
            assert np.isfinite(stored).sum() == lazy.size

    draw_set(tmp_path / "set", {"a": (130, 540), "b": (120, 128)})
    ingest(tmp_path / "set", store)
    assert list(store_features(store)["status"]) == ["ok", "ok"]
    assert_current()
    untouched = (store / "features/c/1/0/0/0").stat().st_mtime_ns
    draw_set(tmp_path / "set", {"a": (100, 100)}, seed=9)
    ingest(tmp_path / "set", store)
    assert list(open_dataset(store)["has_features"].values) == [False, True]
    assert open_dataset(store)["features"][0].isnull().all()
    store_features(store)
    assert_current()
    assert (store / "features/c/1/0/0/0").stat().st_mtime_ns == untouched


def test_drive_is_ingested_with_its_splits_and_observers(data, store):
    ingest(data / "DRIVE", store)
    counts = open_dataset(store)["labelled"].groupby(open_dataset(store)["split"]).sum()
    assert counts.to_pandas().T.to_dict("list") == {"test": [20, 20], "training": [20, 0]}
