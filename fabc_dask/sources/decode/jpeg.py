"""JPEG, decoded so that damage is an error and not a grey or shifted picture."""

import io
import re
import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

from fabc_dask.errors import ImageError
from fabc_dask.imaging.pixels import check_size

_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_SCAN, _JFIF, _EXIF, _MULTI_PICTURE, _ADOBE, _JPEG_LS = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE, 0xF7
_FRAMES = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, _JPEG_LS}
_MAX_SEGMENTS = 10_000
_DAMAGE = re.compile(r"premature end|bad (huffman|arithmetic) code|instead of RST|marker 0xd[0-79]", re.I)


class Header(NamedTuple):
    process: int
    bits: int
    components: bytes  # three bytes each: identifier, sampling factors, quantisation table
    names_colour_space: bool
    exif: bytes
    multi_picture: bool
    scan: int

    @property
    def is_lossless(self) -> bool:
        return self.process in (0xC3, _JPEG_LS)

    @property
    def is_subsampled(self) -> bool:
        return len(set(self.components[1::3])) > 1


def read_header(data: bytes) -> Header:
    """Read the segments before the first scan, and refuse a size past the limit."""
    process, frame, exif, named, multi_picture, position = 0, b"", b"", False, False, 2
    for _ in range(_MAX_SEGMENTS):
        if not (match := _MARKER.search(data, position)):
            break
        marker, position = match[1][0], match.start(2) + int.from_bytes(match[2])
        body = data[match.end() : position]
        if marker in _FRAMES:
            process, frame = marker, body
        elif marker == _EXIF and body.startswith(b"Exif\0"):
            exif = exif or body
        elif marker == _START_OF_SCAN and frame:
            bits, height, width = struct.unpack_from(">BHH", frame)
            check_size(height, width)
            named |= frame[6::3] == b"RGB"
            return Header(process, bits, frame[6:], named, exif, multi_picture, position)
        named |= (marker, body[:4]) in ((_JFIF, b"JFIF"), (_ADOBE, b"Adob"))
        multi_picture |= marker == _MULTI_PICTURE and body.startswith(b"MPF\0")
    raise ImageError("truncated or corrupt JPEG: it holds no picture")


def has_several_views(data: bytes) -> bool:
    """Tell a stereo pair or a burst from one photograph with a camera's previews or HDR gain map."""
    from PIL.MpoImagePlugin import MpoImageFile

    try:
        image = MpoImageFile(io.BytesIO(data))
        primary = image.size, image.mode
        for index, entry in enumerate((image.mpinfo or {})[0xB002][1:], 1):
            image.seek(index)
            kind = entry["Attribute"]["MPType"]
            is_twin = (image.size, image.mode) == primary and b"hdrgm" not in image.info.get("xmp", b"")
            if kind.startswith("Multi-Frame") or (is_twin and "Thumbnail" not in kind):
                return True
    except (SyntaxError, ValueError, TypeError, OSError):  # editors keep the index and drop the previews
        pass
    return False


def decode_jpeg(data: bytes, header: Header, *, convert_colour: bool = True) -> np.ndarray:
    """Return grey or RGB pixels or, without `convert_colour`, the components as they are stored."""
    channels = len(header.components) // 3
    if header.bits == 8 and not header.is_lossless:
        pixels = _decode_strictly(data, header, {1: "GRAY", 3: "RGB", 4: "CMYK"}[channels])
        if channels == 4:
            from PIL import Image

            return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
        if convert_colour or channels == 1:
            return pixels
    import imagecodecs

    _check_complete(data, header)
    if header.process == _JPEG_LS:
        return imagecodecs.jpegls_decode(data)
    if channels == 3 and (header.is_lossless or not convert_colour):
        return imagecodecs.jpeg8_decode(data, colorspace="RGB", outcolorspace="RGB")
    return imagecodecs.jpeg8_decode(data)


def _decode_strictly(data: bytes, header: Header, colour_space: str) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, colour_space, fastdct=False, fastupsample=False, strict=True)
    except ValueError as complaint:
        _check_complete(data, header)
        if _DAMAGE.search(str(complaint)) and not _is_only_padded(data, header, str(complaint)):
            raise
    # The rest are cameras' harmless departures from the standard, which Pillow reads.
    from PIL.JpegImagePlugin import JpegImageFile

    return np.asarray(JpegImageFile(io.BytesIO(data)))


def _check_complete(data: bytes, header: Header) -> None:
    if data.find(b"\xff\xd9", header.scan) < 0:
        raise ImageError("truncated JPEG: the file ends before the picture does")


def _is_only_padded(data: bytes, header: Header, complaint: str) -> bool:
    """Tell filler before the end marker from picture data left over because decoding lost its place."""
    if not (match := re.search(r"(\d+) extraneous bytes before marker 0xd9", complaint)):
        return False
    end = data.find(b"\xff\xd9", header.scan)
    return len(set(data[end - int(match[1]) : end])) == 1
