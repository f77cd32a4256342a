import json

import cv2
import dask
import numpy as np
import pytest

import fabc_dask
from fabc_dask import FabcError, ImageError, load_model, save_model
from fabc_dask.imaging.border import extend_border
from fabc_dask.methods import tiles
from fabc_dask.methods.protocol import Prepared
from fabc_dask.methods.sampling import InProportion
from fabc_dask.runtime.tiles import lazy_stack
from fabc_dask.sources.decode.labels import read_label
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.store.models import SHIPPED
from tests.phantom import draw_eye


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def labelled(data):
    photograph = read_photograph(str(data / "DRIVE/test/images/02_test.tif"))
    return photograph, read_label(str(data / "DRIVE/test/1st_manual/02_manual1.gif"), photograph.shape[:2])


@pytest.mark.parametrize("zoom", [0.8, 1, 4])
def test_a_photograph_of_any_size_gets_a_mask_of_that_size(labelled, zoom):
    photograph, label = labelled
    zoomed = cv2.resize(photograph, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    found = fabc_dask.segment(zoomed, model="fabc")
    assert found["mask"].shape == zoomed.shape[:2]
    assert found.attrs["fov_diameter"] == pytest.approx(535 * zoom, rel=0.02)
    assert dice(cv2.resize(found["mask"].values.astype(np.float32), label.shape[::-1]) > 0.5, label) > 0.77


def test_padding_changes_nothing_that_matters(labelled):
    plain = fabc_dask.segment(labelled[0])["mask"].values
    padded = fabc_dask.segment(np.pad(labelled[0], ((300, 100), (0, 900), (0, 0))))["mask"].values
    assert dice(padded[300:-100, :-900], plain) > 0.98


def test_bright_vessels_are_found_in_an_angiogram(labelled):
    photograph, label = labelled
    fov = fabc_dask.segment(photograph)["fov"].values
    angiogram = (200 - photograph[..., 1].clip(0, 190)) * fov
    assert dice(fabc_dask.segment(angiogram, bright_vessels=True)["mask"].values, label) > 0.75


def test_probability_is_zero_outside_the_field_of_view_and_highest_on_the_mask():
    found = fabc_dask.segment(draw_eye(0, (560, 600))[0])
    probability, mask, fov = (found[name].values for name in ("probability", "mask", "fov"))
    assert not probability[~fov].any()
    assert 0 <= probability[~mask].max() <= probability[mask].min() <= probability.max() <= 1


def test_tiles_do_not_show_in_the_score(monkeypatch):
    photograph, model = draw_eye(0, (560, 600))[0], load_model("fabc")
    whole = model.segment(photograph).score()
    monkeypatch.setattr(tiles, "MAX_TILE_SIDE", 200)
    np.testing.assert_array_equal(model.segment(photograph).score(), whole)


def test_a_field_of_view_of_the_wrong_shape_is_refused():
    with pytest.raises(ImageError, match=r"\(5, 5\)"):
        fabc_dask.segment(draw_eye()[0], fov=np.ones((5, 5)))


def test_the_extended_border_has_no_rim():
    fov = draw_eye()[2]
    np.testing.assert_allclose(
        extend_border(np.where(fov, 0.6, 0).astype(np.float32), fov, 3), 0.6, rtol=1e-6
    )


def test_samples_add_up_in_each_images_own_proportion():
    _, vessels, fov = draw_eye()
    draws = [
        InProportion(7001, 3)(i, fov, vessels.astype(np.float32), np.random.default_rng(i)) for i in range(3)
    ]
    assert sum(len(set(draw.pixels)) for draw in draws) == 7001
    for draw in draws:
        assert fov.flat[draw.pixels].all()
        np.testing.assert_array_equal(vessels.flat[draw.pixels], draw.labels)
        assert draw.labels.mean() == pytest.approx(vessels[fov].mean(), abs=1e-3)


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.json")), ids=lambda path: path.stem)
def test_a_shipped_model_survives_a_round_trip(path, tmp_path):
    save_model(load_model(path.stem), tmp_path / "model.json")
    assert load_model(tmp_path / "model.json").digest == load_model(path.stem).digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade"),
        ({"format": "other"}, "not a model file"),
        ({"method": "os"}, "no method"),
        ({"learned": {"threshold": 0, "stumps": [["nothing", 0, 1]]}}, "damaged"),
        ({"parameters": {"fov_diameter": 1e9}}, "fov_diameter"),
        ({"learned": {"threshold": float("nan"), "stumps": [["gabor", 0, 1]]}}, "holds nan"),
        ({"learned": {"threshold": 0, "stumps": [["gabor", 0, -float("inf")]]}}, "holds -inf"),
        ({"learned": {"threshold": 0, "stumps": [["gabor", 1e39, 1]]}}, "must be finite"),
        ({"learned": json.loads("[" * 40 + "]" * 40)}, "nested too deeply"),
    ],
)
def test_a_bad_model_file_is_refused_by_name(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(json.dumps(json.loads((SHIPPED / "fabc.json").read_text()) | change))
    with pytest.raises(FabcError, match=rf"bad\.json.*{message}"):
        load_model(tmp_path / "bad.json")


def test_a_file_nested_past_the_parsers_limit_is_refused(tmp_path):
    (tmp_path / "deep.json").write_text("[" * 200_000)
    with pytest.raises(FabcError, match=r"deep\.json.*nested too deeply"):
        load_model(tmp_path / "deep.json")


class Pooling:
    """Each pixel's feature is the sum of its block of 8 by 8, so a tile off that grid shows."""

    extend = staticmethod(tiles.mirror)
    halo = stride = 8
    feature_names = ("sum",)

    def features(self, tile, constants):
        sums = tile[0].reshape(tile.shape[1] // 8, 8, tile.shape[2] // 8, 8).sum(axis=(1, 3))
        return np.kron(sums[1:-1, 1:-1], np.ones((8, 8), np.float32))[None]

    def score(self, features):
        return features[0]


@pytest.mark.parametrize("shape", [(64, 120), (101, 83)])
def test_tiles_are_aligned_to_a_methods_stride(shape, monkeypatch):
    prepared = Prepared(np.random.default_rng(0).integers(0, 99, (1, *shape)).astype(np.float32))
    whole = tiles.score_by_tile(Pooling(), prepared)
    monkeypatch.setattr(tiles, "MAX_TILE_SIDE", 30)
    stack = lazy_stack(Pooling(), Pooling(), dask.delayed(prepared, traverse=False), (1, *shape))
    assert stack.npartitions > 9
    np.testing.assert_array_equal(stack.compute(scheduler="synchronous")[0], whole)
    np.testing.assert_array_equal(tiles.score_by_tile(Pooling(), prepared), whole)


def test_a_model_never_replaces_another_kind_of_file(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(FabcError, match="not overwritten"):
        save_model(load_model("fabc"), tmp_path / "notes.json")
    assert (tmp_path / "notes.json").read_text() == "{}"
