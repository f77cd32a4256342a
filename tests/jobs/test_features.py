import shutil

import cv2
import numpy as np
import pytest
from distributed import get_task_stream

from fabc_dask import (
    FabcError,
    crossval,
    image_features,
    ingest,
    open_dataset,
    select_features,
    store_features,
    train,
)
from fabc_dask.methods.fabc import Fabc
from fabc_dask.methods.model import prepare, rescale
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.tiles import mirror
from fabc_dask.store.dataset import read_image
from tests.phantom import draw_eye

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def lone(tmp_path):
    """A store of one photograph, of four tiles."""
    (tmp_path / "set").mkdir()
    cv2.imwrite(str(tmp_path / "set/eye.png"), draw_eye(0, (200, 2000))[0][..., ::-1])
    ingest(tmp_path / "set", tmp_path / "lone.zarr")
    return tmp_path / "lone.zarr"


def test_the_tiles_of_a_lone_image_are_shared_among_the_workers(lone, client):
    with get_task_stream(client) as stream:
        assert list(store_features(lone)["status"]) == ["ok"]
    assert len({task["worker"] for task in stream.data if "reduce-tile" in str(task["key"])}) == 2
    image = open_dataset(lone).isel(image=0)
    np.testing.assert_array_equal(image["features"], image_features(image).compute(scheduler="synchronous"))


@pytest.fixture(scope="module")
def two_eyes(tmp_path_factory, client):
    """A store of two labelled eyes in wide frames, and a copy of it with both kinds of features."""
    folder = tmp_path_factory.mktemp("two")
    for i in range(2):
        photograph, vessels, _ = (pixels[25:75] for pixels in draw_eye(i, (100, 180)))
        for name, picture in (("images", photograph[..., ::-1]), ("labels", vessels * np.uint8(255))):
            (folder / "set" / name).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"set/{name}/{i}.png"), picture)
    ingest(folder / "set", folder / "plain.zarr")
    shutil.copytree(folder / "plain.zarr", folder / "featured.zarr")
    for working_scale in (False, True):
        store_features(folder / "featured.zarr", working_scale=working_scale)
    return folder / "plain.zarr", folder / "featured.zarr"


def test_features_at_the_working_scale_are_those_that_fabc_sees(two_eyes):
    image, method = open_dataset(two_eyes[1]).isel(image=0), make_method("fabc", {})
    planes, constants = prepare(method, rescale(*read_image(image)[:2], method.parameters))
    expected = method.features(mirror(planes, *[(method.halo,) * 2] * 2), constants)
    assert image["has_working_features"]
    np.testing.assert_array_equal(image["working_features"], expected)


FEW = {"rounds": 5, "samples": 3000}
NATIVE = {**FEW, "fov_diameter": "native", "features": ["gabor", "L_2.0", "frangi_vesselness"]}


@pytest.mark.parametrize("parameters", [FEW, NATIVE])
def test_training_reads_stored_features_says_so_and_gives_the_same_model(
    two_eyes, parameters, monkeypatch, caplog
):
    plain, featured = two_eyes
    expected = train(plain, method="fabc", parameters=parameters)
    assert "stored features" not in caplog.text
    monkeypatch.setattr(Fabc, "features", None)
    assert train(featured, method="fabc", parameters=parameters).digest == expected.digest
    assert "stored features of 2 of 2 images" in caplog.text


def test_cross_validation_and_selection_read_them_too(two_eyes, tmp_path, caplog):
    crossval(two_eyes[1], method="fabc", parameters=NATIVE)
    assert "stored features of 2 of 2" in caplog.text
    caplog.clear()
    select_features(two_eyes[1], steps=1, folds=2, parameters=NATIVE, out=tmp_path)
    assert "stored features of 2 of 2" in caplog.text


@pytest.mark.parametrize("other", [{"standardise": False}, {"fov_diameter": 80}])
def test_stored_features_that_do_not_fit_are_not_read(two_eyes, other, caplog):
    train(two_eyes[1], method="fabc", parameters=NATIVE | other)
    assert "stored features" not in caplog.text


def test_a_lost_file_of_features_is_not_trained_on(two_eyes, tmp_path):
    shutil.copytree(two_eyes[1], tmp_path / "s.zarr", ignore=shutil.ignore_patterns("working_features"))
    (tmp_path / "s.zarr/features/c/1/0/0/0").unlink()
    with pytest.raises(FabcError, match=r"^1: .* missing"):
        train(tmp_path / "s.zarr", method="fabc", parameters=NATIVE)
