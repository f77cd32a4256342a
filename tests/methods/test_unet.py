import json

import cv2
import numpy as np
import pytest
from scipy.special import expit
from skimage import data as pictures

import fabc_dask
from fabc_dask.errors import FabcError
from fabc_dask.methods import tiles
from fabc_dask.methods.model import prepare, rescale
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.unet import method
from fabc_dask.methods.unet.method import in_style
from fabc_dask.rebuild.data import read, read_mask
from fabc_dask.store.models import load_model, save_model
from tests.phantom import draw_eye

SMALL = {"fov_diameter": 224, "trees": 15, "samples": 30_000, "learning_rate": 0.4}


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def shipped():
    return load_model("unet")


@pytest.fixture(scope="module")
def eye():
    return cv2.resize(pictures.retina(), (700, 700), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def adapted(eyes, client):
    return fabc_dask.train(eyes, parameters=SMALL, check=False)


@pytest.mark.parametrize("style", [None, "chase"])
def test_the_feature_stack_does_not_depend_on_the_tiling(style, monkeypatch):
    unet = make_method("unet", {"fov_diameter": 150, "style": style})
    photograph, _, fov = draw_eye()
    planes = prepare(unet, rescale(photograph, fov, unet.parameters)).planes
    weights = np.random.default_rng(0).integers(1, 9, (len(unet.feature_names), 1, 1))

    def joined():
        return tiles.by_tile(
            lambda tile: (tiles.tile_features(unet, tile, ()) * weights).sum(axis=0),
            planes,
            unet.halo,
            unet.stride,
            unet.extend,
        )

    whole = joined()
    monkeypatch.setattr(tiles, "MAX_TILE_SIDE", 100)
    assert whole.std() > 0
    assert np.array_equal(joined(), whole)


def test_density_does_not_follow_the_size_of_the_photograph(shipped):
    sizes = (
        cv2.resize(pictures.retina(), (side, side), interpolation=cv2.INTER_AREA) for side in (600, 1400)
    )
    small, large = (shipped.segment(photograph).mask.mean() for photograph in sizes)
    assert 0.04 < small < 0.12
    assert small == pytest.approx(large, rel=0.05)


def test_a_grey_photograph_gets_nearly_the_same_mask(shipped, eye):
    assert dice(shipped.segment(eye).mask, shipped.segment(eye[..., [1, 1, 1]].copy()).mask) > 0.9


def test_the_rim_is_left_alone(shipped):
    plain = np.random.default_rng(0).normal((170, 80, 30), 2, (500, 500, 3))
    aperture = cv2.GaussianBlur(cv2.circle(np.zeros((500, 500)), (250, 250), 240, 1, -1), (0, 0), 1.5)
    assert shipped.segment((plain * aperture[..., None]).astype(np.uint8)).mask.sum() < 20


def test_a_style_draws_as_its_own_observer_does(shipped, data):
    photograph = read(data / "DRIVE/training/images/22_training.tif")
    truth = read_mask(data / "DRIVE/training/1st_manual/22_manual1.gif")
    own, consensus = (
        dice(in_style(shipped, style).segment(photograph).mask, truth) for style in ("drive", None)
    )
    assert own > max(consensus, 0.8)


def test_each_style_is_another_model(shipped):
    assert len({in_style(shipped, style).digest for style in (None, "drive", "chase", "hrf")}) == 4


def test_only_the_shipped_network_has_styles(shipped, adapted):
    for model in adapted, load_model("nguyen"):
        with pytest.raises(FabcError, match="only the shipped model unet"):
            in_style(model, "drive")
    with pytest.raises(FabcError, match="drive, chase, hrf"):
        in_style(shipped, "stare")


def test_trees_improve_on_the_network_for_an_eye_that_they_have_not_seen(adapted):
    photograph, vessels, _ = draw_eye(20)
    alone = fabc_dask.Model(make_method("unet", SMALL, {"threshold": 0, "trees": None}))
    before, after = (dice(model.segment(photograph).mask, vessels) for model in (alone, adapted))
    assert after > max(before, 0.8)


def test_a_saved_model_needs_no_shipped_weights(adapted, tmp_path, monkeypatch):
    save_model(adapted, tmp_path / "model.json")
    monkeypatch.delattr(method, "shipped_network")
    loaded, (photograph, *_) = load_model(tmp_path / "model.json"), draw_eye(20)
    assert loaded.digest == adapted.digest
    assert np.array_equal(loaded.segment(photograph).score(), adapted.segment(photograph).score())


@pytest.mark.parametrize(
    "damage",
    [
        lambda learned: learned["network"]["up1.kernel"].update(bytes="AAAA"),
        lambda learned: learned["network"].clear(),
        lambda learned: learned["trees"]["features"][0].__setitem__(0, 500),
    ],
)
def test_a_damaged_model_is_refused(adapted, tmp_path, damage):
    save_model(adapted, path := tmp_path / "model.json")
    damage((content := json.loads(path.read_text()))["learned"])
    path.write_text(json.dumps(content))
    with pytest.raises(FabcError, match="damaged model file"):
        load_model(path)


def test_the_probability_is_the_logistic_of_the_score_also_as_bytes():
    found = load_model("unet").segment(np.pad(draw_eye(20)[0], [(50, 0), (0, 70), (0, 0)]))
    expected = expit(found.score()) * found.fov
    np.testing.assert_allclose(found.probability(), expected, atol=1e-6)
    np.testing.assert_allclose(found.probability(as_bytes=True), 255 * expected, atol=0.501)
