import cv2
import numpy as np
import pytest
from skimage import data as pictures

from benchmarks import degradations
from fabc_dask.anatomy.quality import NOT_FUNDUS, judge
from fabc_dask.anatomy.retina import Retina
from fabc_dask.imaging.fov import find_fov
from fabc_dask.imaging.pixels import as_photograph
from tests.anatomy.views import retina, through_aperture


def in_a_circle(picture):
    return through_aperture(cv2.resize(as_photograph(picture), (500, 500)), (250, 250), 240)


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


@pytest.mark.parametrize("size", [(410, 410), (2400, 2400), (700, 735)])
def test_a_clear_photograph_scores_alike_at_any_size_and_when_stretched(eye, size):
    found = judge(retina(cv2.resize(pictures.retina(), size, interpolation=cv2.INTER_AREA)))
    assert (found.grade, found.reasons) == ("good", ())
    assert found.score == pytest.approx(judge(retina(eye)).score, abs=0.15)


def test_a_red_free_photograph_and_its_negative_are_good(eye):
    green = eye[..., 1]
    negative = np.where(find_fov(eye), 200 - green.clip(max=180), 0).astype(np.uint8)
    assert judge(retina(green)).grade == judge(retina(negative, bright_vessels=True)).grade == "good"


@pytest.mark.parametrize(
    ("spoil", "severity", "reason"),
    [
        (degradations.blur, 0.008, "blur"),
        (degradations.shake, 0.032, "blur"),
        (degradations.darken, 0.05, "exposure"),
        (degradations.brighten, 0.5, "exposure"),
        (degradations.haze, 0.08, "contrast"),
        (degradations.glare, 0.5, "little retina in view"),
    ],
)
def test_each_fault_is_named(eye, spoil, severity, reason):
    found = judge(retina(spoil(eye, find_fov(eye), severity)))
    assert found.grade != "good"
    assert reason in found.reasons


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_field_of_view_that_takes_in_the_page_is_not_good(eye, shade):
    papered = eye.copy()
    papered[:150] = shade
    found = judge(Retina.of(papered, find_fov(eye)))
    assert (found.score < 1, found.reasons[:1]) == (True, ("little retina in view",))


def test_a_vivid_photograph_with_exudates_is_good(eye):
    spots = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(eye.shape[:2]), (0, 0), 4)
    near_macula = np.hypot(*np.mgrid[-350:350, -400:300]) < 150
    exudates = ((spots / spots.std() - 1).clip(0, 1) * near_macula)[..., None] * (30, 80, 20)
    assert judge(retina(cv2.convertScaleAbs((eye + exudates) * (1.4, 1.3, 0.2)))).grade == "good"


@pytest.mark.parametrize("cut", [0, 50], ids=["apart", "touching"])
@pytest.mark.parametrize("stack", [np.hstack, np.vstack])
def test_two_fields_are_ungradable(eye, stack, cut):
    field = eye[cut : 700 - cut, cut : 700 - cut]
    found = judge(retina(stack([field, field[:, ::-1]])))
    assert (found.grade, found.reasons) == ("ungradable", ("two fields",))


def test_a_field_that_a_shadow_parts_is_one_field(eye):
    parted = eye.copy()
    parted[:, 320:380] //= 30
    assert "two fields" not in judge(retina(parted)).reasons


@pytest.mark.parametrize("size", [(700, 820), (1050, 700)])
def test_a_stretched_photograph_is_poor(eye, size):
    found = judge(retina(cv2.resize(eye, size)))
    assert (found.grade, found.reasons[0]) == ("poor", "stretched")


def test_a_strong_colour_cast_is_not_good(eye):
    found = judge(retina(cv2.multiply(eye, (0.3, 1.1, 1.5, 0))))
    assert found.grade != "good"
    assert "colour cast" in found.reasons


def test_a_sliver_of_a_field_is_not_good(eye):
    fov = find_fov(eye)
    fov[:280] = fov[420:] = False
    found = judge(Retina.of(eye, fov, 690))
    assert (found.score < 1, found.reasons[0]) == (True, "little retina in view")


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
def test_other_pictures_are_ungradable(picture, frame):
    found = judge(retina(frame(picture)))
    assert (found.grade, found.score < 0) == ("ungradable", True)


@pytest.mark.parametrize("picture", [pictures.chelsea(), form()], ids=["cat", "form"])
def test_what_is_plainly_no_retina_is_called_so(picture):
    assert judge(retina(picture)).reasons == (NOT_FUNDUS,)
