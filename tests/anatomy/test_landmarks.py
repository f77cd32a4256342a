import math

import cv2
import numpy as np
import pytest

from fabc_dask.anatomy.disc import outline_disc
from fabc_dask.anatomy.landmarks import Landmarks, find_landmarks
from fabc_dask.rebuild.data import read_mask, read_retina
from tests.anatomy.views import retina, through_aperture

DISC, FOVEA = (112, 320), (350, 348)


@pytest.mark.parametrize("grey", [False, True])
def test_the_landmarks_of_a_left_eye(eye, grey):
    found = find_landmarks(retina(eye[..., 1] if grey else eye))
    assert math.dist(found.disc, DISC) < 15
    assert math.dist(found.fovea, FOVEA) < 20
    assert (found.side, found.centring) == ("left", "macula")


def test_a_mirrored_eye_is_the_other_eye(eye):
    assert find_landmarks(retina(eye[:, ::-1])).side == "right"


def test_an_eye_that_lies_on_its_side_has_landmarks_and_no_side(eye):
    found = find_landmarks(retina(np.rot90(eye)))
    assert math.dist(found.disc, (DISC[1], len(eye) - DISC[0])) < 15
    assert math.dist(found.fovea, (FOVEA[1], len(eye) - FOVEA[0])) < 20
    assert (found.side, found.centring) == (None, "macula")


def test_positions_follow_the_photograph_when_it_is_enlarged_and_framed(eye):
    large = retina(np.pad(cv2.resize(eye, None, fx=3, fy=3), [(50, 0), (400, 200), (0, 0)]))
    small = retina(eye)
    before, after = (outline_disc(each, find_landmarks(each).disc) for each in (small, large))
    assert after.centre == pytest.approx(3 * np.array(before.centre) + (401, 51), abs=5)
    assert after.diameter == pytest.approx(3 * before.diameter, rel=0.04)


def test_a_disc_that_is_out_of_view_is_not_guessed(eye):
    narrow = retina(through_aperture(eye, (430, 350), 220))
    assert find_landmarks(narrow).disc is None
    assert outline_disc(narrow, None) is None


def test_a_narrow_field_around_the_disc_has_no_fovea(eye):
    found = find_landmarks(retina(through_aperture(eye, (150, 330), 140)))
    assert (found.fovea, found.centring) == (None, "disc")


def test_a_field_with_nothing_in_it_has_no_landmarks():
    plain = np.random.default_rng(0).normal((170, 80, 30), 3, (500, 500, 3)).astype(np.uint8)
    assert find_landmarks(retina(through_aperture(plain, (250, 250), 240))) == Landmarks()


def test_the_disc_mask_has_the_area_and_the_centre_of_the_outline(eye):
    disc = outline_disc(retina(eye), DISC)
    mask = disc.mask(eye.shape)
    assert 70 < disc.diameter < 115
    assert mask.sum() == pytest.approx(math.pi * disc.diameter**2 / 4, rel=0.02)
    assert np.argwhere(mask).mean(axis=0)[::-1] == pytest.approx(disc.centre, abs=0.3)


def test_outlines_match_an_observers_on_another_camera(data):
    dices = []
    for number in range(21, 31):
        seen = read_retina(data / f"DRIVE/training/images/{number}_training.tif")
        truth = read_mask(data / f"DRIVE-AV/training/disc/{number}_training.png")
        drawn = outline_disc(seen, find_landmarks(seen).disc).mask(truth.shape)
        dices.append(2 * (drawn & truth).sum() / (drawn.sum() + truth.sum()))
    assert np.mean(dices) > 0.92
    assert min(dices) > 0.8
