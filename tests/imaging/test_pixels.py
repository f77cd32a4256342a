import numpy as np
import pytest

from fabc_dask.errors import ImageError
from fabc_dask.imaging.pixels import as_photograph
from tests.phantom import draw_eye

EYE = draw_eye(shape=(150, 160))[0]
WIDE = EYE.astype(np.uint16)

FORMS = {
    "16 bits": WIDE * 257,
    "16 bits, shifted": WIDE << 8,
    "16 bits, big-endian": (WIDE * 257).astype(">u2"),
    "12 bits, shifted": WIDE << 4,
    "12 bits, scaled": np.rint(EYE / 255 * 4095).astype(np.uint16),
    "10 bits, scaled": np.rint(EYE / 255 * 1023).astype(np.int16),
    "8 bits in 16": WIDE,
    "32 bits": EYE.astype(np.uint32) * 0x01010101,
    "lists": EYE.tolist(),
    "floats to 1": EYE / 255,
    "half floats to 1": (EYE / 255).astype(np.float16),
    "floats to 255": EYE.astype(np.float32),
    "floats to 65535": EYE * 257.0,
    "alpha": np.dstack([EYE, np.full(EYE.shape[:2], 255, np.uint8)]),
    "12 bits with 16-bit alpha": np.dstack([WIDE << 4, np.full(EYE.shape[:2], 65535, np.uint16)]),
    "column-major": np.asfortranarray(EYE),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_same_bytes(form):
    photograph = as_photograph(FORMS[form])
    assert photograph.dtype == np.uint8
    assert photograph.flags.c_contiguous
    np.testing.assert_array_equal(photograph, EYE)


def test_a_dark_16_bit_picture_stays_dark():
    np.testing.assert_array_equal(as_photograph(WIDE // 8 * 257), EYE // 8)


def test_overshoot_from_resampling_is_clipped():
    floats = EYE / 255
    floats[0, 0] = [-0.02, 1.05, 0.2]
    photograph = as_photograph(floats)
    assert photograph[0, 0].tolist() == [0, 255, 51]
    np.testing.assert_array_equal(photograph[1:], EYE[1:])


@pytest.mark.parametrize("grey", [EYE[..., 1], EYE[..., 1:2], EYE[..., 1:]])
def test_grey_fills_all_three_channels(grey):
    np.testing.assert_array_equal(as_photograph(grey), EYE[..., [1, 1, 1]])


def test_a_photograph_is_not_copied():
    assert np.shares_memory(as_photograph(EYE), EYE)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.where(EYE > 100, np.nan, 0.5), "NaN"),
        (EYE.transpose(2, 0, 1), "channels first"),
        (np.zeros((0, 0, 3), np.uint8), "empty"),
        (EYE[:8], "too small"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "100 megapixels"),
        (np.stack([EYE, EYE]), "one image has shape"),
        (EYE / 128 - 1, "negative"),
        (EYE > 100, "not a photograph"),
        ("eye.png", "integers or floats"),
    ],
)
def test_unusable_arrays_are_refused_with_their_cause(array, cause):
    with pytest.raises(ImageError, match=cause):
        as_photograph(array)
