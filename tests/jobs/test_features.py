import cv2
import numpy as np
import pytest
from distributed import get_task_stream

from fabc_dask import image_features, ingest, open_dataset, store_features
from fabc_dask.methods.model import to_working
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.tiles import mirror
from fabc_dask.store.dataset import read_image
from tests.phantom import draw_eye

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def lone(tmp_path):
    """A store of one photograph, of six tiles."""
    (tmp_path / "set").mkdir()
    cv2.imwrite(str(tmp_path / "set/eye.png"), draw_eye(0, (600, 1100))[0][..., ::-1])
    ingest(tmp_path / "set", tmp_path / "lone.zarr")
    return tmp_path / "lone.zarr"


def test_the_tiles_of_a_lone_image_are_shared_among_the_workers(lone, client):
    with get_task_stream(client) as stream:
        assert list(store_features(lone)["status"]) == ["ok"]
    assert len({task["worker"] for task in stream.data if "reduce-tile" in str(task["key"])}) == 2
    image = open_dataset(lone).isel(image=0)
    np.testing.assert_array_equal(image["features"], image_features(image).compute(scheduler="synchronous"))


def test_features_at_the_working_scale_are_those_that_fabc_sees(lone):
    store_features(lone, working_scale=True)
    image, method = open_dataset(lone).isel(image=0), make_method("fabc", {})
    planes, constants = to_working(method, *read_image(image)[:2]).prepared
    expected = method.features(mirror(planes, *[(method.halo,) * 2] * 2), constants)
    assert image["has_working_features"]
    assert "features" not in image
    np.testing.assert_array_equal(image["working_features"], expected)
