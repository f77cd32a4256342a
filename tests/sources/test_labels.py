import numpy as np
import pytest
from PIL import Image

from fabc_dask.errors import ImageError
from fabc_dask.sources.decode.labels import read_disc, read_fov_mask, read_label, read_types, read_vessels
from tests.phantom import draw_eye

EYE, VESSELS, FOV = draw_eye(shape=(300, 320))
CLASSES = (VESSELS * (1 + np.arange(320) // 80)).astype(np.uint8)
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255], [0, 255, 0], [255, 255, 255]], np.uint8)
WHITE = VESSELS * np.uint8(255)


@pytest.fixture
def save(tmp_path):
    def save(image, name="label.png", **options):
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(tmp_path / name, **options)
        return str(tmp_path / name)

    return save


def palette():
    image = Image.fromarray(CLASSES)
    image.putpalette((COLOURS // 2).tobytes())
    return image


def soft_edged():
    label = WHITE.copy()
    edge = np.roll(VESSELS, 1, axis=0) & ~VESSELS
    edge[::2] = False
    label[edge] = np.random.default_rng(0).integers(10, 100, edge.sum())
    return label


FORMS = {
    "1 bit": VESSELS,
    "0 and 1": VESSELS.astype(np.uint8),
    "0 and 255": WHITE,
    "16 bits": VESSELS * np.uint16(65535),
    "class numbers": CLASSES,
    "class greys": CLASSES * 63,
    "soft edges": soft_edged(),
    "palette": palette(),
    "arteries and veins": COLOURS[CLASSES],
    "pure blue": COLOURS[2 * VESSELS],
    "opaque alpha": np.dstack([COLOURS[CLASSES], np.full_like(WHITE, 255)]),
    "black on a clear layer": np.dstack([0 * WHITE, WHITE]),
    "white on clear white": np.dstack([np.full_like(EYE, 255), WHITE]),
    "surround cut away": np.dstack([np.where(FOV, WHITE, 255), FOV * np.uint8(255)]),
}


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_label_gives_the_same_vessels(save, form, extension):
    vessels = read_label(save(FORMS[form], f"label.{extension}"), EYE.shape)
    assert vessels.dtype == bool
    assert vessels.tobytes() == VESSELS.tobytes()


@pytest.mark.parametrize(
    ("form", "least"), [("0 and 255", 0.995), ("arteries and veins", 0.93), ("pure blue", 0.93)]
)
def test_jpeg_labels_keep_their_vessels(save, form, least):
    vessels = read_label(save(FORMS[form], "label.jpg", quality=85), EYE.shape)
    assert 2 * (vessels & VESSELS).sum() / (vessels.sum() + VESSELS.sum()) > least


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (255 - WHITE, "inverted"),
        (FOV, "field-of-view mask"),
        (0 * WHITE, "empty"),
        (EYE, "photograph|implausible"),
        (EYE[..., 1] // 2 + WHITE // 2, "photograph"),
        (WHITE.T, "300 x 320 pixels, but its photograph is 320 x 300"),
    ],
)
def test_an_implausible_label_is_refused_by_name(save, label, cause):
    with pytest.raises(ImageError, match=rf"label\.png: .*({cause})"):
        read_label(save(label), EYE.shape)


@pytest.mark.parametrize("mask", [FOV, FOV[80:220], np.ones_like(FOV)])
@pytest.mark.parametrize("name", ["mask.gif", "mask.jpg"])
def test_round_cut_and_full_fields_of_view_are_read(save, mask, name):
    np.testing.assert_array_equal(read_fov_mask(save(mask * np.uint8(255), name), mask.shape), mask)


@pytest.mark.parametrize(
    ("mask", "cause"), [(~FOV, "inverted"), (0 * WHITE, "empty"), (VESSELS, "label"), (EYE, "photograph")]
)
def test_an_implausible_field_of_view_is_refused_by_name(save, mask, cause):
    with pytest.raises(ImageError, match=rf"mask\.png: .*{cause}"):
        read_fov_mask(save(mask, "mask.png"), EYE.shape)


TYPED = ("class numbers", "palette", "arteries and veins", "opaque alpha")


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize("form", FORMS)
def test_only_two_colours_or_numbers_give_arteries_and_veins(save, form, extension):
    mask, types = read_vessels(save(FORMS[form], f"label.{extension}"), EYE.shape)
    np.testing.assert_array_equal(mask, VESSELS)
    np.testing.assert_array_equal(types, CLASSES % 4 if form in TYPED else None)


def test_a_jpeg_keeps_its_arteries_and_veins(save):
    types = read_types(save(COLOURS[CLASSES], "label.jpg", quality=85), EYE.shape)
    both = (types > 0) & np.isin(CLASSES, (1, 2))
    assert both.sum() > 0.85 * np.isin(CLASSES, (1, 2)).sum()
    assert (types == CLASSES)[both].mean() > 0.98


def test_observers_votes_are_not_types(save):
    votes = VESSELS.astype(np.uint8) + np.roll(VESSELS, (1, 1), axis=(0, 1))
    path = save(votes)
    assert read_vessels(path, EYE.shape).types is None
    with pytest.raises(ImageError, match=r"label\.png: .*red and blue"):
        read_types(path, EYE.shape)


FROM_DISC = np.hypot(*(np.indices(FOV.shape) - 150))
DISC = FROM_DISC < 25


@pytest.mark.parametrize("label", [DISC, DISC & (FROM_DISC > 22), DISC.astype(np.uint8) + (FROM_DISC < 9)])
def test_a_disc_may_be_filled_outlined_or_have_its_cup(save, label):
    np.testing.assert_array_equal(read_disc(save(label), EYE.shape), DISC)


@pytest.mark.parametrize("label", [~DISC, FOV, VESSELS, DISC & ~DISC])
def test_what_is_no_disc_is_refused_by_name(save, label):
    with pytest.raises(ImageError, match=r"label\.png: the disc label is"):
        read_disc(save(label), EYE.shape)
