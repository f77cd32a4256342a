"""Image files to pixels. A format is recognised by content, and its decoder imported when it is met."""

import gzip
import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.imaging.pixels import MAX_PIXELS, as_photograph, check_size
from fabc_dask.sources.decode import formats
from fabc_dask.store import files

if TYPE_CHECKING:
    from PIL import Image

MAX_UNZIPPED_BYTES = 3 * MAX_PIXELS + 2**20

_ORIENTATION = 274
_SEVERAL_FRAMES = "the file holds several frames, not one photograph"
_PNM_HEADER = re.compile(rb"P([2356])" + 3 * rb"(?:\s|#[^\r\n]*+)++(\d++)" + rb"\s")

# Their remarks on harmless metadata, such as an old colour profile, would be printed once for each image.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Decoded(NamedTuple):
    pixels: np.ndarray  # As stored.
    orientation: int = 1  # As in EXIF.
    pixel_size_um: float | None = None


def read_photograph(url: str) -> np.ndarray:
    """Return the photograph at `url` as uint8 RGB of shape (H, W, 3), upright by its EXIF orientation.

    Raises ImageError if the file is at fault. An error of the storage as a whole, such as an unreachable
    server, passes through.
    """
    return read_scaled_photograph(url)[0]


def read_scaled_photograph(url: str) -> tuple[np.ndarray, float | None]:
    """Return the photograph, and the size of its pixels in micrometres, if the file gives it."""
    with naming(url):
        pixels, pixel_size_um = _decode(url)
        return as_photograph(pixels), pixel_size_um


def photograph_of(image: Image.Image) -> np.ndarray:
    """Return a Pillow image of any mode as uint8 RGB, upright, as its file would be read."""
    check_size(image.height, image.width)
    return as_photograph(_upright(_pillow_pixels(image), _exif_orientation(image.info.get("exif"))))


@contextmanager
def naming(url: str) -> Iterator[None]:
    """Put the file's name before the message of an ImageError."""
    try:
        yield
    except ImageError as error:
        raise type(error)(f"{files.printable(str(url))}: {error}") from None


def read_pixels(url: str) -> np.ndarray:
    """Return upright grey, grey and alpha, RGB or RGBA pixels, of the type that the file stores."""
    return _decode(url)[0]


def _decode(url: str) -> tuple[np.ndarray, float | None]:
    data = files.read_bytes(str(url))
    if not data:
        raise ImageError("the file is empty")
    kind = formats.sniff(data)
    try:
        if kind == "gzip":
            data = _unzip(data)
            kind = formats.sniff(data)
        if kind in ("TIFF", None) and formats.suffix(str(url)) in formats.RAW_SUFFIXES:
            kind = "camera RAW"
        if kind is None:
            raise ImageError("not an image in a supported format, or its start is corrupt")
        if kind not in _DECODERS:
            raise ImageError(f"{kind} is not supported: export the photograph as TIFF, PNG or JPEG")
        pixels, orientation, pixel_size_um = _DECODERS[kind](data)
    except FabcError, ImportError, MemoryError:
        raise
    except Exception as error:  # the bytes are in memory, so whatever a decoder raises is about them
        # TIFF errors can quote the values of tags, which may name the patient.
        detail = "" if kind == "TIFF" else f" ({error})"
        raise ImageError(f"truncated or corrupt {kind}{detail}") from None
    return _upright(pixels, orientation), pixel_size_um


def _unzip(data: bytes) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
        head = file.read(4096)
        if formats.sniff(head) not in _DECODERS:
            return head
        if match := _PNM_HEADER.match(head):
            check_size(int(match[3]), int(match[2]))
        # Measured before it is kept, because the length that gzip declares may be false.
        declared = int.from_bytes(data[-4:], "little")
        if declared <= MAX_UNZIPPED_BYTES:
            file.seek(0)
            content = file.read(declared + 1)
            if len(content) <= declared:
                return content
        size = file.seek(MAX_UNZIPPED_BYTES + 1)
        if size > MAX_UNZIPPED_BYTES:
            raise ImageError(f"the file unzips past the limit of {MAX_UNZIPPED_BYTES // 10**6} MB")
        file.seek(0)
        return file.read(size)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _exif_orientation(exif: bytes | None) -> int:
    if not exif:
        return 1
    from PIL import Image

    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load(exif)
            return int(tags.get(_ORIENTATION, 1))
    except Exception:  # viewers show a photograph with broken EXIF as it is stored
        return 1


def _jpeg(data: bytes) -> Decoded:
    from fabc_dask.sources.decode import jpeg

    header = jpeg.read_header(data)
    if header.multi_picture and jpeg.has_several_views(data):
        raise ImageError(_SEVERAL_FRAMES)
    return Decoded(jpeg.decode_jpeg(data, header), _exif_orientation(header.exif))


def _png(data: bytes) -> Decoded:
    import imagecodecs
    from PIL.PngImagePlugin import PngImageFile

    check_size(int.from_bytes(data[20:24]), int.from_bytes(data[16:20]))
    image = PngImageFile(io.BytesIO(data))
    if image.is_animated:
        raise ImageError(_SEVERAL_FRAMES)
    return Decoded(imagecodecs.png_decode(data), _exif_orientation(image.info.get("exif")))


def _tiff(data: bytes) -> Decoded:
    from fabc_dask.sources.decode.tiff import decode_tiff

    return Decoded(*decode_tiff(data))


def _jpeg2000(data: bytes) -> Decoded:
    from fabc_dask.sources.decode.jpeg2000 import decode_jpeg2000

    return Decoded(decode_jpeg2000(data))


def _dicom(data: bytes) -> Decoded:
    from fabc_dask.sources.decode.dicom import decode_dicom

    pixels, pixel_size_um = decode_dicom(data)
    return Decoded(pixels, pixel_size_um=pixel_size_um)


def _pnm(data: bytes) -> Decoded:
    """Read binary grey and colour files in place, since Pillow cuts 16-bit colour to 8 bits."""
    header = _PNM_HEADER.match(data)
    if header is None or int(header[4]) < 255:
        return _through_pillow(data)
    magic, width, height, white = map(int, header.groups())
    check_size(height, width)
    shape = (height, width, 3 if magic in (3, 6) else 1)
    if magic in (2, 3):
        text = re.sub(rb"#.*", b"", data[header.end() :])
        return Decoded(np.fromstring(text, np.uint16, sep=" ").reshape(shape))
    pixels = np.frombuffer(data, ">u2" if white > 255 else "u1", int(np.prod(shape)), header.end())
    if _PNM_HEADER.match(data, header.end() + pixels.nbytes):
        raise ImageError(_SEVERAL_FRAMES)
    return Decoded(pixels.reshape(shape))


def _through_pillow(data: bytes) -> Decoded:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=("BMP", "GIF", "PPM", "WEBP"))
    except Image.DecompressionBombError:
        raise ImageError(f"the image is past the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Image.UnidentifiedImageError:
        raise ValueError("its header cannot be read") from None
    check_size(image.height, image.width)
    if getattr(image, "is_animated", False):
        raise ImageError(_SEVERAL_FRAMES)
    orientation = _exif_orientation(image.info.get("exif"))
    if image.format == "WEBP":
        import imagecodecs  # a quarter of Pillow's memory

        return Decoded(imagecodecs.webp_decode(data), orientation)
    return Decoded(_pillow_pixels(image), orientation)


def _pillow_pixels(image: Image.Image) -> np.ndarray:
    if image.mode.partition(";")[0] not in ("1", "L", "LA", "I", "F", "RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


_DECODERS: dict[str | None, Callable[[bytes], Decoded]] = {
    "JPEG": _jpeg,
    "PNG": _png,
    "TIFF": _tiff,
    "JPEG 2000": _jpeg2000,
    "DICOM": _dicom,
    "PPM": _pnm,
    "BMP": _through_pillow,
    "GIF": _through_pillow,
    "WebP": _through_pillow,
}
