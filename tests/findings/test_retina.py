from functools import cache

import cv2
import numpy as np
import pytest
from skimage import data as pictures

import fabc_dask
from fabc_dask.findings.retina import retina_only
from fabc_dask.imaging.fov import find_fov

WHITE, YELLOW, GREEN, RED = (255, 255, 255), (255, 255, 0), (0, 255, 0), (220, 0, 0)


@cache
def eye(side):
    return cv2.resize(pictures.retina(), (side, side), interpolation=cv2.INTER_AREA)


def with_name(photograph, place, colour=WHITE, size=0.7):
    """`place` is in shares of the frame. Returns the picture, and where its ink is."""
    zoom, ink = len(photograph) / 700, np.zeros(photograph.shape[:2], np.uint8)
    origin = np.multiply(place, len(photograph)).astype(int).tolist()
    cv2.putText(
        ink, "Jo Example-Patient, 1900-01-01", origin, 0, size * zoom, 255, max(1, round(2 * size * zoom))
    )
    share = ink[..., None] / np.float32(255)
    return (photograph * (1 - share) + share * np.float32(colour)).astype(np.uint8), ink > 0


def area_of(photograph, fov=None):
    return retina_only(photograph, np.ones(photograph.shape[:2], bool), fov).area


def test_a_clean_photograph_keeps_its_whole_field():
    retina = retina_only(eye(700), np.ones((700, 700), bool))
    assert np.array_equal(retina.area, find_fov(eye(700)))
    assert np.array_equal(retina.vessels, retina.area)
    assert np.array_equal(retina.photograph, eye(700) * retina.area[..., None])


@pytest.mark.parametrize(
    ("side", "place", "colour", "size"),
    [
        *((700, (0.01, 0.09), colour, 0.7) for colour in (WHITE, YELLOW, GREEN, RED, (150, 150, 150))),
        (400, (0.01, 0.95), WHITE, 0.7),
        (700, (0.01, 0.15), WHITE, 1.2),
        (700, (0.6, 0.08), YELLOW, 0.7),
        (700, (0.3, 0.8), WHITE, 0.7),
        (2000, (0.12, 0.1), WHITE, 0.25),
    ],
)
def test_a_name_that_reaches_the_field_is_left_out_and_most_of_the_retina_is_not(side, place, colour, size):
    photograph, ink = with_name(eye(side), place, colour, size)
    field, area = find_fov(eye(side)), area_of(photograph)
    assert (ink & field).any()
    assert not (ink & area).any()
    assert area.sum() > 0.9 * field.sum()


def test_dark_ink_on_a_white_surround_is_left_out_too():
    on_white = np.where(find_fov(eye(700))[..., None], eye(700), np.uint8(255))
    photograph, ink = with_name(on_white, (0.01, 0.09), RED)
    area = area_of(photograph)
    assert area.mean() > 0.65
    assert not (ink & area).any()


def test_a_given_mask_narrows_the_retina_but_adds_no_corner():
    wider = cv2.dilate(find_fov(eye(700)).view(np.uint8), np.ones((5, 5))).view(bool)
    wider[:, :200] = False
    given = wider.copy()
    given[:60, :100] = True
    assert np.array_equal(area_of(eye(700), given), wider)


@pytest.mark.parametrize("grey", [False, True])
def test_a_retina_without_a_rim_is_shown_less_its_corners(grey):
    crop = eye(700)[130:570, 130:570, [1, 1, 1] if grey else [0, 1, 2]].copy()
    area = retina_only(crop, fabc_dask.segment(crop)["mask"].values).area
    assert area.mean() == pytest.approx(np.pi / 4, abs=0.01)
    assert not area[:40, :80].any()


@pytest.mark.parametrize("picture", ["astronaut", "chelsea", "page", "dark", "lid"])
def test_nothing_is_shown_of_a_picture_without_a_retina(picture):
    if colour := {"dark": (8, 8, 8), "lid": (200, 120, 80)}.get(picture):
        noise = np.random.default_rng(0).integers(0, 4, (500, 500, 3), np.uint8)
        photograph, _ = with_name(noise + np.uint8(colour), (0.2, 0.4), GREEN)
    else:
        photograph = np.dstack([getattr(pictures, picture)()] * 3)[..., :3].copy()
    retina = retina_only(photograph, fabc_dask.segment(photograph)["mask"].values)
    assert not any(plane.any() for plane in retina)
