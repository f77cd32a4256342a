import cv2
import numpy as np
import pytest
from skimage import data as pictures

import fabc_dask
from benchmarks import degradations
from fabc_dask.imaging.fov import find_fov

RETINA = cv2.resize(pictures.retina(), (600, 600), interpolation=cv2.INTER_AREA)


def findings(picture, **options):
    return fabc_dask.segment(picture, measurements=True, **options).attrs


def in_a_circle(picture):
    square = cv2.resize(picture, (500, 500))
    square[np.hypot(*np.mgrid[-250:250, -250:250]) > 240] = 0
    return square


def letter():
    page = np.full((900, 700), 245, np.uint8)
    for y in range(60, 860, 34):
        cv2.putText(
            page, f"Referral {y}: please see within weeks", (40, y), cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, 1, 30
        )
    return page


def form():
    page = letter()
    page[70:820:68, 20:680] = page[70:820, 20:681:330] = 0
    return page


@pytest.mark.parametrize("side", [420, 2400])
def test_a_clear_photograph_is_good_at_any_size(side):
    found = findings(cv2.resize(pictures.retina(), (side, side), interpolation=cv2.INTER_AREA))
    assert (found["quality"], found["quality_reasons"]) == ("good", "")
    assert found["calibre_fov"] == pytest.approx(0.006, rel=0.3)


def test_a_red_free_photograph_and_its_negative_are_good():
    green = RETINA[..., 1]
    negative = np.where(find_fov(RETINA), 200 - green.clip(max=180), 0).astype(np.uint8)
    plain, bright = findings(green), findings(negative, bright_vessels=True)
    assert plain["quality"] == bright["quality"] == "good"
    assert bright["calibre_px"] == pytest.approx(plain["calibre_px"], rel=0.1)


@pytest.mark.parametrize(
    ("spoil", "severity", "reason"),
    [
        (degradations.blur, 0.008, "blur"),
        (degradations.darken, 0.08, "exposure"),
        (degradations.brighten, 0.5, "exposure"),
        (degradations.haze, 0.08, "contrast"),
        (degradations.glare, 0.5, "little retina in view"),
    ],
)
def test_each_fault_is_named(spoil, severity, reason):
    found = findings(spoil(RETINA, find_fov(RETINA), severity))
    assert found["quality"] != "good"
    assert reason in found["quality_reasons"].split("; ")


@pytest.mark.parametrize("frame", [np.asarray, in_a_circle])
@pytest.mark.parametrize(
    "picture",
    [
        pictures.chelsea(),
        pictures.page(),
        letter(),
        form(),
        np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8),
        np.random.default_rng(0).normal((170, 80, 30), 12, (600, 600, 3)).clip(0, 255).astype(np.uint8),
    ],
    ids=["cat", "page", "letter", "form", "noise", "orange noise"],
)
def test_other_pictures_are_ungradable_and_not_measured(picture, frame):
    found = findings(frame(picture))
    assert found["quality"] == "ungradable"
    assert not {"vessel_density", "calibre_px", "tortuosity", "branch_points"} & set(found)
