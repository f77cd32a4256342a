"""A JPEG's harmless faults neither fail it nor hide its damage."""

import io
import re

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from fabc_dask.errors import ImageError
from fabc_dask.sources.decode.photograph import read_photograph
from tests.phantom import draw_eye

NOISE = np.random.default_rng(0).integers(0, 16, (115, 123, 3), np.uint8)
EYE = draw_eye()[0][:115, :123] // 2 + NOISE


def saved(mode="RGB", kind="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(EYE).convert(mode).save(file, kind, quality=95, **options)
    return file.getvalue()


def odd_scan_header(data):
    """Some cameras say that a sequential scan ends at coefficient 0."""
    return data if b"\xff\xc2" in data else data.replace(b"\0\x3f\0", b"\0\0\0", 1)


def before(marker, padding):
    return lambda data: re.sub(b"(?=\xff[" + marker + b"])", padding, data)


FORMS = {
    "baseline": saved(),
    "own tables, 4:4:4": saved(optimize=True, subsampling=0),
    "no tables": re.sub(rb"(?s)\xff\xc4.*?(?=\xff\xda)", b"", saved(), count=1),
    "grey": saved("L"),
    "CMYK": saved("CMYK"),
    "restarts": saved(restart_marker_blocks=3),
    "progressive": saved(progressive=True),
    "progressive, restarts": saved(progressive=True, restart_marker_blocks=5, subsampling=1),
    "12 bits": imagecodecs.jpeg8_encode(EYE.astype(np.uint16) << 4, level=95, bitspersample=12),
    "lossless": imagecodecs.jpeg8_encode(EYE, lossless=True, colorspace="RGB", outcolorspace="RGB"),
}
HARMLESS = {
    "none": lambda data: data,
    "odd scan header": odd_scan_header,
    "unknown version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "padded header": before(b"\xc0-\xc3", b"pad"),
    "padded scans": before(b"\xd0-\xd7\xd9\xda", bytes(12)),
    "fill bytes": before(b"\xd0-\xd7\xd9\xda", b"\xff\xff"),
    "trailer": lambda data: data + b"\xff\xda trailer" + bytes(600),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "eye").write_bytes(data)
        return read_photograph(str(tmp_path / "eye"))

    return read


@pytest.mark.parametrize("fault", HARMLESS)
@pytest.mark.parametrize("form", FORMS)
def test_only_damage_fails_a_file(read, form, fault):
    data = HARMLESS[fault](FORMS[form])
    np.testing.assert_array_equal(read(data), read(FORMS[form]))
    middle = len(data) // 2
    for rest in (
        b"\xff\xd9",
        data[middle + 700 :],
        bytes(1024) + data[middle + 1024 :],
        bytes(9**5) + b"\xff\xd9",
    ):
        with pytest.raises(ImageError, match="corrupt JPEG"):
            read(data[:middle] + rest)


def test_a_progressive_file_closed_between_two_scans_is_damaged(read):
    data = FORMS["progressive"]
    with pytest.raises(ImageError, match="scans are missing"):
        read(data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9")


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
def test_a_black_area_that_is_coded_as_zeros_is_no_damage(read, options):
    picture, file = np.zeros((1024, 1024, 3), np.uint8), io.BytesIO()
    picture[500:532, 500:532] = EYE[:32, :32]
    Image.fromarray(picture).save(file, "JPEG", optimize=True, **options)
    assert bytes(500) in file.getvalue()
    np.testing.assert_array_equal(read(file.getvalue()), np.asarray(Image.open(file)))


def test_a_jpeg_inside_a_tiff_is_checked_too(read):
    data = saved(kind="TIFF", compression="jpeg")
    assert np.abs(read(data).astype(int) - EYE).mean() < 5
    with pytest.raises(ImageError, match="corrupt TIFF"):
        read(data[:2000] + bytes(1024) + data[3024:])
