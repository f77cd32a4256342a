import errno
import gzip
import io
import os
import socket
import struct
import subprocess
import sys
import zipfile
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.decode import photograph as decode
from fabc_dask.sources.decode.photograph import photograph_of, read_photograph
from fabc_dask.store import files
from tests.phantom import draw_eye

EYE = draw_eye()[0]
TWELVE = EYE.astype(np.uint16) << 4
PICTURE = Image.fromarray(EYE)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(*pages):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for pixels, options in pages:
            writer.write(pixels, metadata=None, **options)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, name="eye"):
        (tmp_path / name).write_bytes(data)
        return read_photograph(str(tmp_path / name))

    return read


JPEG = saved(PICTURE, "JPEG", quality=95)
PPM = saved(PICTURE, "PPM")
LOSSLESS = {
    "PNG": saved(PICTURE, "PNG"),
    "PNG with alpha": saved(PICTURE.convert("RGBA"), "PNG"),
    "PNG, 12 in 16": imagecodecs.png_encode(TWELVE),
    "TIFF": saved(PICTURE, "TIFF", compression="tiff_lzw"),
    "TIFF, 12 in 16": tiff((TWELVE, {})),
    "TIFF, planar": tiff((EYE.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"})),
    "TIFF, tiled floats": tiff(((EYE / 255).astype(np.float32), {"photometric": "rgb", "tile": (32, 32)})),
    "TIFF, CMYK": saved(PICTURE.convert("CMYK"), "TIFF"),
    "TIFF, thumbnail first": tiff((EYE[::3, ::3], {"subfiletype": 1}), (EYE, {})),
    "TIFF, unmarked thumbnail": tiff((EYE, {}), (EYE[::3, ::3], {})),
    "JP2": saved(PICTURE, "JPEG2000"),
    "J2K, 12 in 16": imagecodecs.jpeg2k_encode(TWELVE, level=0, codecformat="j2k"),
    "JP2, 12 bits": imagecodecs.jpeg2k_encode(TWELVE, level=0, bitspersample=12),
    "BMP": saved(PICTURE, "BMP"),
    "PPM": PPM,
    "PPM, gzipped": gzip.compress(PPM),
    "PPM, gzipped in two members": gzip.compress(PPM[:40_000]) + gzip.compress(PPM[40_000:]),
    "PPM, 12 in 16": b"P6\n# camera\n128 120\n65535\n" + TWELVE.astype(">u2").tobytes(),
    "PPM as text": b"P3 128 120 4095\n" + " ".join(map(str, TWELVE.ravel())).encode(),
    "WebP": saved(PICTURE, "WEBP", lossless=True),
}
LOSSY = {
    "JPEG": JPEG,
    "JPEG, progressive": saved(PICTURE, "JPEG", quality=95, progressive=True),
    "JPEG, CMYK": saved(PICTURE.convert("CMYK"), "JPEG", quality=95),
    "JPEG, 12 bits": imagecodecs.jpeg8_encode(TWELVE, level=95, bitspersample=12),
    "JPEG with a trailer": JPEG + b"trailer" * 9,
    "JPEG, padded at the end": JPEG[:-2] + bytes(40) + JPEG[-2:],
    "JPEG, padded in the header": JPEG[:20] + b"pad" + JPEG[20:],
    "JPEG with a preview": saved(PICTURE, "MPO", save_all=True, append_images=[PICTURE.reduce(2)]),
    "JPEG with broken EXIF": saved(PICTURE, "JPEG", quality=95, exif=b"Exif\0\0nonsense"),
    "JP2, sYCC": saved(PICTURE.convert("YCbCr"), "JPEG2000"),
    "JP2, e-sYCC": saved(PICTURE.convert("YCbCr"), "JPEG2000").replace(
        b"colr\1\0\0\0\0\0\x12", b"colr\1\0\0\0\0\0\x18"
    ),
    "JP2, CMYK": saved(PICTURE.convert("CMYK"), "JPEG2000"),
    "TIFF, JPEG": tiff((EYE, {"compression": "jpeg"})),
    "TIFF, YCbCr": saved(PICTURE.convert("YCbCr"), "TIFF", compression="tiff_lzw"),
    "TIFF, plain YCbCr": saved(PICTURE.convert("YCbCr"), "TIFF"),
    "TIFF, palette": saved(PICTURE.quantize(), "TIFF"),
    "PNG, palette": saved(PICTURE.quantize(), "PNG"),
    "GIF": saved(PICTURE, "GIF"),
    "WebP": saved(PICTURE, "WEBP", quality=95),
}


@pytest.mark.parametrize("form", LOSSLESS)
def test_lossless_forms_give_identical_pixels(read, form):
    np.testing.assert_array_equal(read(LOSSLESS[form], "misnamed.JPG"), EYE)


@pytest.mark.parametrize("form", LOSSY)
def test_lossy_forms_keep_the_colours(read, form):
    assert np.abs(read(LOSSY[form]).astype(int) - EYE).mean() < 5


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK", "YCbCr", "HSV", "RGBA", "RGBX"])
def test_a_pillow_image_of_any_mode_keeps_its_colours(mode):
    image = (PICTURE.quantize() if mode.startswith("P") else PICTURE).convert(mode)
    assert np.abs(photograph_of(image).astype(int) - EYE).mean() < 3


def test_a_pillow_image_is_read_as_its_file_is(read):
    exif = Image.Exif()
    exif[274] = 6
    for data in (
        saved(PICTURE, "JPEG", exif=exif),
        saved(Image.fromarray(TWELVE[..., 1]), "PNG"),
        saved(PICTURE, "TIFF", exif=exif),
    ):
        np.testing.assert_array_equal(photograph_of(Image.open(io.BytesIO(data))), read(data))


def test_jpeg_equals_its_lossless_copy(read):
    np.testing.assert_array_equal(read(JPEG), np.asarray(Image.open(io.BytesIO(JPEG))))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "JPEG2000", "BMP", "PPM", "GIF"])
def test_red_free_photographs_are_grey(read, kind):
    data = saved(PICTURE.getchannel("G"), kind)
    np.testing.assert_array_equal(read(data), np.asarray(Image.open(io.BytesIO(data)).convert("RGB")))


def test_white_is_zero_tiff_is_turned_positive(read):
    photograph = read(tiff((255 - EYE[..., 1], {"photometric": "miniswhite"})))
    np.testing.assert_array_equal(photograph[..., 0], EYE[..., 1])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(read, kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(PICTURE, kind, exif=exif, lossless=True)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(read(data), np.asarray(expected))


@pytest.mark.parametrize("kept", [0.001, 0.1, 0.6, 0.97])
@pytest.mark.parametrize("data", [*LOSSLESS.values(), *LOSSY.values()], ids=[*LOSSLESS, *LOSSY])
def test_a_truncated_file_never_gives_other_pixels(read, data, kept):
    whole, cut, message = read(data), None, ""
    try:
        cut = read(data[: int(kept * len(data))], "cut.jpg")
    except ImageError as error:
        message = str(error)
    assert "cut.jpg: " in message or np.array_equal(cut, whole)


def giant_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return LOSSLESS["PNG"][:12] + header + struct.pack(">I", zlib.crc32(header)) + LOSSLESS["PNG"][33:]


def two_frames(kind):
    return saved(PICTURE, kind, save_all=True, append_images=[ImageOps.flip(PICTURE)])


SIZE = struct.pack(">HH", 120, 128)
REFUSED = {
    "empty": (b"", "empty"),
    "text": (b"not a picture", "not an image"),
    "JPEG with a hole": (JPEG[:2000] + JPEG[3000:], "corrupt JPEG"),
    "JPEG with zeroed sectors": (JPEG[:2000] + bytes(1024) + JPEG[3024:], "corrupt JPEG"),
    "JPEG cut and closed": (JPEG[:3000] + JPEG[-2:], "corrupt JPEG"),
    "PNG with a flipped byte": (LOSSLESS["PNG"][:900] + b"!" + LOSSLESS["PNG"][901:], "corrupt PNG"),
    "HEIC": (b"\0\0\0\x18ftypheic" + bytes(200), "HEIC is not supported"),
    "DNG": (tiff((EYE, {"extratags": [(50706, "B", 4, (1, 4, 0, 0))]})), "RAW"),
    "NEF": (tiff((EYE, {"subifds": 1}), (TWELVE[..., 0], {"photometric": "cfa"})), "RAW"),
    "CR2": (b"II*\0\x10\0\0\0CR\x02\0" + bytes(200), "RAW"),
    **{
        f"two {kind} frames": (two_frames(kind), "several frames")
        for kind in ("TIFF", "GIF", "PNG", "WEBP", "MPO")
    },
    "two PPM frames": (PPM + PPM, "several frames"),
    "giant PNG": (giant_png(), "limit of 100"),
    "giant JPEG": (JPEG.replace(SIZE, struct.pack(">HH", 60_000, 60_000), 1), "limit of 100"),
    "giant GIF": (LOSSY["GIF"][:6] + b"\xff" * 4 + LOSSY["GIF"][10:], "limit of 100"),
    "giant JP2": (
        LOSSLESS["JP2"].replace(struct.pack(">II", 128, 120), struct.pack(">II", 60_000, 60_000)),
        "limit of 100",
    ),
    "giant gzipped PPM": (gzip.compress(b"P6 60000 60000 255\n" + bytes(9000)), "limit of 100"),
    "icon": (saved(PICTURE.reduce(8), "PNG"), "too small"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_named_with_its_cause(read, case):
    data, cause = REFUSED[case]
    with pytest.raises(ImageError, match=rf"bad\.img: .*{cause}"):
        read(data, "bad.img")


@pytest.mark.parametrize("tail", [b"", gzip.compress(b"short last member")])
def test_gzip_stops_at_its_limit(read, monkeypatch, tail):
    monkeypatch.setattr(decode, "MAX_UNZIPPED_BYTES", 10**6)
    with pytest.raises(ImageError, match="unzips past the limit"):
        read(gzip.compress(PPM + bytes(2 * 10**6)) + tail)


@pytest.mark.parametrize("name", ["a [1]*?.png", "a::b.png", "no #1 %20.png", "Zürich 眼.png"])
def test_names_are_literal_on_disk_and_in_urls(read, tmp_path, name):
    np.testing.assert_array_equal(read(LOSSLESS["PNG"], name), EYE)
    np.testing.assert_array_equal(read_photograph(f"file://{tmp_path}/{name}"), EYE)
    with zipfile.ZipFile(tmp_path / "eyes.zip", "w") as archive:
        archive.write(tmp_path / name, name)
    np.testing.assert_array_equal(read_photograph(f"zip://{name}::{tmp_path}/eyes.zip"), EYE)


def test_a_missing_file_or_a_pipe_fails_one_image(tmp_path):
    for url in (str(tmp_path / "gone.png"), "memory://nowhere/gone.png"):
        with pytest.raises(ImageError, match=r"gone\.png: no such file"):
            read_photograph(url)
    os.mkfifo(tmp_path / "pipe.png")
    with pytest.raises(ImageError, match="not a regular file"):
        read_photograph(str(tmp_path / "pipe.png"))


@pytest.mark.parametrize(("number", "kind"), [(errno.EACCES, ImageError), (errno.EIO, FabcError)])
def test_only_faults_of_the_file_fail_an_image(read, monkeypatch, number, kind):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(files, "open", fail, raising=False)
    with pytest.raises(FabcError, match=f"(?i){os.strerror(number)}") as caught:
        read(LOSSLESS["PNG"])
    assert caught.type is kind


def test_an_unreachable_server_fails_no_image(monkeypatch):
    monkeypatch.setattr(files, "RETRY_SECONDS", ())
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(FabcError, match="cannot read") as caught:
            read_photograph(f"http://127.0.0.1:{closed.getsockname()[1]}/eye.png")
    assert caught.type is FabcError


def test_a_jpeg_imports_no_other_decoder(tmp_path):
    (tmp_path / "eye.jpg").write_bytes(JPEG)
    script = (
        "import sys; from fabc_dask.sources.decode import photograph; photograph.read_photograph('eye.jpg');"
        "print(sorted({'pydicom', 'tifffile', 'fsspec', 'pandas', 'openpyxl', 'cv2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"
