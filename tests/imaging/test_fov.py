import gzip
import io
import tracemalloc

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fabc_dask.errors import ImageError
from fabc_dask.imaging.fov import find_fov, fov_diameter
from tests.phantom import draw_eye

EYE, _, CIRCLE = draw_eye(shape=(400, 440))
DIAMETER = 0.94 * 400
Y, X = np.mgrid[:400, :440]
RADIUS = np.hypot(Y - 200, X - 220) / (DIAMETER / 2)
GREY = EYE[..., [1, 1, 1]]
NOISE = np.random.default_rng(0).normal(size=EYE.shape)


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def to_bytes(values):
    return np.clip(values, 0, 255).round().astype(np.uint8)


def jpeg(photograph, quality):
    return cv2.imdecode(cv2.imencode(".jpg", photograph, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def within(mask, level=3, photograph=EYE):
    return np.where(mask[..., None], photograph, np.uint8(level)), mask


def cropped(rows, columns):
    return EYE[rows, columns], CIRCLE[rows, columns]


def padded(pair, rows, columns, level):
    widths = ((rows, rows), (columns, columns))
    return np.pad(pair[0], (*widths, (0, 0)), constant_values=level), np.pad(pair[1], widths)


def captioned(pair, places, level):
    photograph = pair[0].copy()
    for place in places:
        cv2.putText(photograph, "OD 2020-01-02", place, cv2.FONT_HERSHEY_SIMPLEX, 0.7, (level,) * 3, 2)
    return photograph, pair[1]


def on_a_page(paper, ink, gap):
    """A field cut by its frame, with the corners in the paper's colour, between lines of text."""
    photograph, truth = padded(cropped(slice(70, 330), slice(None)), 200, 60, 0)
    page = np.full_like(photograph, paper)
    for y in (*range(200 - gap, 0, -22), *range(472 + gap, 660, 22)):
        cv2.putText(
            page, "Left eye at presentation, no abnormality was seen", (20, y), 0, 0.65, (ink,) * 3, 2
        )
    return np.where(truth[..., None], photograph, page), truth


def in_a_viewer(pair):
    photograph, truth = padded(pair, 80, 250, 235)
    photograph[:40], photograph[-20:], photograph[40:-20, :130] = (40, 90, 180), 120, 200
    photograph[60:140, 20:108] = EYE[::5, ::5]
    return photograph, truth


def read(path):
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return np.asarray(Image.open(io.BytesIO(file.read())).convert("RGB"))


TAB = np.hypot(Y - 67, X - 353) < 14
CASES = {
    "full circle": (EYE, CIRCLE),
    "cut by the frame": cropped(slice(60, 340), slice(None)),
    "cut by bars": within(CIRCLE & (np.abs(Y - 200) < 150)),
    "cut by tilted bars": within(CIRCLE & (np.abs(Y - 200 + 0.01 * (X - 220)) < 150)),
    "cut on four sides": cropped(slice(50, 350), slice(70, 370)),
    "cropped off centre": cropped(slice(0, 280), slice(0, 330)),
    "wide black padding": padded((EYE, CIRCLE), 300, 900, 0),
    "grey surround": within(CIRCLE, 128),
    "white surround": within(CIRCLE, 255),
    "white padding": padded(cropped(slice(60, 340), slice(None)), 40, 90, 255),
    "white banner": (within(Y < 370, 255)[0], CIRCLE & (Y < 370)),
    "captioned figure": captioned(padded((EYE, CIRCLE), 60, 90, 255), [(10, 30)], 0),
    "on a white page": on_a_page(255, 0, 12),
    "on a dark page": on_a_page((40, 44, 52), 230, 12),
    "on a cream page": on_a_page((245, 235, 205), 20, 30),
    "thin white margin": padded((EYE, CIRCLE), 5, 5, 255),
    "screenshot": in_a_viewer((EYE, CIRCLE)),
    "text touching the rim": captioned((EYE, CIRCLE), [(0, 16), (0, 60), (270, 370)], 255),
    "outward notch": (np.where(TAB[..., None], EYE[200, 220], EYE), CIRCLE),
    "inward notch": within(CIRCLE & (np.abs(Y - 200) > 0.7 * (X - 375))),
    "dark": (to_bytes(0.06 * EYE + 2 + NOISE), CIRCLE),
    "fading to black on one side": (to_bytes(EYE * np.clip(X / 300 - 0.35, 0, 1)[..., None] ** 2), CIRCLE),
    "vignetted": (to_bytes(EYE * np.clip(1 - 0.9 * RADIUS**2, 0.1, 1)[..., None]), CIRCLE),
    "over-exposed": (to_bytes(4.0 * EYE), CIRCLE),
    "red": (to_bytes(EYE * [1, 0.05, 0]), CIRCLE),
    "greyscale": (GREY, CIRCLE),
    "greyscale on its own grey": within(CIRCLE, 100, GREY),
    "angiogram": within(CIRCLE, 3, to_bytes(3 * (118.0 - GREY))),
    "coarse JPEG": (jpeg(EYE, 15), CIRCLE),
    "noisy": (to_bytes(EYE + 12 * NOISE), CIRCLE),
}


@pytest.mark.parametrize("case", CASES)
def test_mask_follows_the_rim_and_gives_the_circles_diameter(case):
    photograph, truth = CASES[case]
    fov = find_fov(photograph)
    assert fov.dtype == bool
    assert dice(fov, truth) > 0.993
    assert not (fov & ~cv2.dilate(truth.astype(np.uint8), None).view(bool)).any()
    assert fov_diameter(fov) == pytest.approx(DIAMETER, rel=0.01)


def test_a_sharp_rim_lets_no_surround_in():
    assert not (find_fov(EYE) & ~CIRCLE).any()


@pytest.mark.parametrize("shape", [(64, 64), (96, 80), (120, 128)])
@pytest.mark.parametrize("seed", range(3))
def test_small_photographs(shape, seed):
    photograph, _, truth = draw_eye(seed, shape)
    fov = find_fov(photograph)
    assert dice(fov, truth) > 0.98
    assert fov_diameter(fov) == pytest.approx(0.94 * min(shape), abs=1)


def test_8000_px_take_about_a_byte_a_pixel():
    photograph = cv2.resize(EYE[60:340], (8000, 5091))
    tracemalloc.start()
    diameter = fov_diameter(find_fov(photograph))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert diameter == pytest.approx(DIAMETER * 8000 / 440, rel=0.01)
    assert peak < 1.1 * 8000 * 5091


def test_a_stretched_photograph_gets_its_ellipse():
    truth = cv2.resize(CIRCLE.astype(np.uint8), (300, 400), interpolation=cv2.INTER_NEAREST_EXACT)
    assert dice(find_fov(cv2.resize(EYE, (300, 400))), truth > 0) > 0.99


@pytest.mark.parametrize("photograph", [EYE, GREY, EYE // 5], ids=["colour", "grey", "dark"])
def test_a_borderless_crop_is_all_retina_even_around_the_optic_disc(photograph):
    disc = 1 + 0.5 / (1 + np.exp((RADIUS - 0.3) * 30))
    fov = find_fov(to_bytes(photograph * disc[..., None])[80:320, 100:340])
    assert fov.all()
    assert fov_diameter(fov) == pytest.approx(np.hypot(240, 240), rel=0.01)


def test_a_padded_rectangle_gets_the_rectangle():
    photograph, truth = padded(cropped(slice(80, 320), slice(100, 340)), 30, 70, 0)
    assert np.array_equal(find_fov(photograph), truth)


@pytest.mark.parametrize(
    "blank",
    [
        0 * EYE,
        0 * EYE + 255,
        0 * EYE + [200, 90, 30],
        4 + 2 * NOISE,
        10 * NOISE,
        jpeg(to_bytes(8 + 5 * NOISE), 60),
    ],
    ids=["black", "white", "orange", "faint noise", "strong noise", "JPEG noise"],
)
def test_a_blank_image_is_refused(blank):
    with pytest.raises(ImageError, match="blank"):
        find_fov(to_bytes(blank))


@given(st.integers(2, 300), st.integers(2, 300), st.integers(2, 40), st.integers(0, 1000))
def test_any_other_picture_gets_the_same_mask_every_time(height, width, cells, seed):
    colours = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), np.uint8)
    picture = cv2.resize(colours, (width, height), interpolation=cv2.INTER_NEAREST)
    fov = find_fov(picture)
    assert fov.shape == (height, width)
    assert fov_diameter(fov) > 0
    assert np.array_equal(fov, find_fov(np.asfortranarray(picture)))


@pytest.mark.parametrize(
    "mask",
    [CIRCLE | TAB, CIRCLE ^ (NOISE[..., 0] > 2.5), CIRCLE & (X < 260), CIRCLE & (np.abs(Y - X + 20) < 190)],
    ids=["notch", "specks", "little over half", "slanting cuts"],
)
def test_the_diameter_of_a_users_mask_is_its_circles(mask):
    assert fov_diameter(mask) == pytest.approx(DIAMETER, rel=0.005)


def test_an_empty_mask_has_no_diameter():
    with pytest.raises(ImageError, match="empty"):
        fov_diameter(np.zeros((50, 50), bool))


def test_the_demo_photograph_agrees_with_its_bright_part():
    photograph = skimage.data.retina()
    assert dice(find_fov(photograph), photograph[..., 0] > 40) > 0.99


@pytest.mark.parametrize(("folder", "count"), [("DRIVE/training", 20), ("DRIVE/test", 20), ("HRF", 45)])
def test_published_masks_are_matched(data, folder, count):
    photographs, masks = (sorted((data / folder / part).iterdir()) for part in ("images", "mask"))
    assert len(photographs) == count
    for photograph, mask in zip(photographs, masks, strict=True):
        assert dice(find_fov(read(photograph)), read(mask)[..., 0] > 127) >= 0.99, photograph.name


@pytest.mark.parametrize(
    ("pattern", "count", "smallest", "largest"),
    [
        ("STARE/stare-images/*", 20, 640, 695),
        ("CHASE_DB1/*.jpg", 28, 880, 925),
        ("ARIA/*markups/*", 142, 700, 755),
    ],
)
def test_one_camera_gives_one_diameter(data, pattern, count, smallest, largest):
    diameters = [fov_diameter(find_fov(read(path))) for path in data.glob(pattern)]
    assert len(diameters) == count
    assert smallest < min(diameters) <= max(diameters) < largest
