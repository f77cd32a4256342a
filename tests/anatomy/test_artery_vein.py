import cv2
import numpy as np
import pytest

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.artery_vein import LARGEST_DISC, type_vessels
from fabc_dask.findings.drawing import round_disc
from fabc_dask.imaging.vessel_types import ARTERY, CROSSING, VEIN
from fabc_dask.rebuild.data import read_retina, read_types
from fabc_dask.store.models import load_model
from tests.anatomy.views import retina


@pytest.fixture(scope="module")
def vessels(eye):
    return load_model("unet").segment(eye).mask


def test_every_pixel_of_the_mask_has_a_type_and_no_other(eye, vessels):
    with_stray = vessels.copy()
    with_stray[0, :3] = True
    types = type_vessels(
        retina(np.pad(eye, [(40, 0), (0, 90), (0, 0)])), np.pad(with_stray, [(0, 40), (0, 90)]), None
    )
    assert np.array_equal(types[:700, :700] > 0, with_stray)
    assert types.max() <= CROSSING


def test_veins_are_the_darker_half(eye, vessels):
    types = type_vessels(retina(eye), vessels, None)
    depth = cv2.medianBlur(eye[..., 0], 31) - eye[..., 0].astype(float)
    assert 0.3 < np.mean(types[vessels] == ARTERY) < 0.6
    assert depth[types == VEIN].mean() > 1.5 * depth[types == ARTERY].mean()


def test_a_wider_mask_gets_the_same_types(eye, vessels):
    wider = cv2.dilate(vessels.view(np.uint8), np.ones((2, 2))).view(bool)
    first, second = (type_vessels(retina(eye), mask, None)[vessels] for mask in (vessels, wider))
    assert np.mean(first == second) > 0.9


def test_a_field_with_a_large_disc_is_typed_at_the_scale_of_a_usual_one(eye, vessels):
    view, sizes = retina(eye), []

    def network(planes):
        sizes.append(len(planes))
        return shipped.unet("artery_vein")(planes)

    usual, narrow = (
        type_vessels(view, vessels, round_disc(100, 300, share * LARGEST_DISC * view.pixel[0]), network)
        for share in (0.7, 1.25)
    )
    assert sizes == [len(view.fov)] * 2 + [round(len(view.fov) / 1.25)] * 2
    assert np.array_equal(narrow > 0, vessels)
    assert np.mean(usual[vessels] == narrow[vessels]) > 0.85


def test_an_empty_mask_has_no_types(eye):
    assert not type_vessels(retina(eye), np.zeros(eye.shape[:2], bool), None).any()


@pytest.mark.parametrize("tint", [(1, 1, 1), (0.2, 1, 0.3)])
def test_a_grey_photograph_gets_no_types(eye, vessels, tint):
    assert type_vessels(retina((eye[..., 1:2] * tint).astype(np.uint8)), vessels, None) is None


def test_types_match_an_observers_on_a_hand_drawn_mask(data):
    artery, vein = read_types(data / "DRIVE-AV/training/av/22_training.png")
    types = type_vessels(read_retina(data / "DRIVE/training/images/22_training.tif"), artery | vein, None)
    assert np.mean(np.r_[types[artery] == ARTERY, types[vein] == VEIN]) > 0.9


@pytest.mark.parametrize(
    ("suspected", "is_crossing"),
    [(np.s_[347:353, 347:353], True), (np.s_[347:353, 200:206], False), (np.s_[345:355, 250:450], False)],
    ids=["where the two meet", "on one vessel", "along a trunk"],
)
def test_only_a_small_patch_between_an_artery_and_a_vein_is_a_crossing(eye, suspected, is_crossing):
    view, (artery, vein, patch) = retina(eye), np.zeros((3, *eye.shape[:2]), bool)
    artery[348:352, 100:600] = vein[100:600, 348:352] = patch[suspected] = True
    cover = view.window.coverage
    log_odds = 8 * np.array([cover(artery) - cover(vein), cover(patch) - 0.5])
    types = type_vessels(view, artery | vein, None, lambda planes: log_odds.copy())
    assert (types == CROSSING).any() == is_crossing
    assert (types[350, 150], types[150, 350]) == (ARTERY, VEIN)
