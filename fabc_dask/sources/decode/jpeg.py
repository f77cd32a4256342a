"""JPEG, decoded so that damage is an error and not a grey or shifted picture."""

import io
import struct
from itertools import product
from typing import NamedTuple

import numpy as np
import simplejpeg

from fabc_dask.errors import ImageError
from fabc_dask.imaging.pixels import check_size
from fabc_dask.sources.decode.jpeg_segments import (
    ARITHMETIC,
    JPEG_LS,
    LOSSLESS,
    LOST_SECTOR,
    PROGRESSIVE,
    SEQUENTIAL,
    START_OF_SCAN,
    segments,
)

_JFIF, _EXIF, _MULTI_PICTURE, _ADOBE = 0xE0, 0xE1, 0xE2, 0xEE
_FRAMES = (*SEQUENTIAL, PROGRESSIVE, LOSSLESS, *ARITHMETIC, JPEG_LS)


class Header(NamedTuple):
    process: int
    bits: int
    components: bytes  # three bytes each: identifier, sampling factors, quantisation table
    names_colour_space: bool
    exif: bytes
    multi_picture: bool
    scan: int  # Where the first scan starts, or earlier.
    in_first_scan: int  # Its number of components.

    @property
    def is_lossless(self) -> bool:
        return self.process in (LOSSLESS, JPEG_LS)

    @property
    def is_subsampled(self) -> bool:
        return len(set(self.components[1::3])) > 1


def read_header(data: bytes) -> Header:
    """Read the segments before the first scan, and refuse a size past the limit."""
    process, frame, exif, named, multi_picture, position = 0, b"", b"", False, False, 0
    for marker, body, _ in segments(data):
        position += len(body)
        if marker in _FRAMES:
            process, frame = marker, body
        elif marker == _EXIF and body.startswith(b"Exif\0"):
            exif = exif or body
        elif marker == START_OF_SCAN and frame:
            bits, height, width = struct.unpack_from(">BHH", frame)
            check_size(height, width)
            named |= frame[6::3] == b"RGB"
            return Header(process, bits, frame[6:], named, exif, multi_picture, position, body[0])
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
    except SyntaxError, ValueError, TypeError, OSError:  # editors keep the index and drop the previews
        pass
    return False


def decode_jpeg(data: bytes, header: Header, *, convert_colour: bool = True) -> np.ndarray:
    """Return grey or RGB pixels or, without `convert_colour`, the components as they are stored."""
    channels = len(header.components) // 3
    pixels = None
    if header.bits == 8 and not header.is_lossless:
        try:
            space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[channels]
            pixels = simplejpeg.decode_jpeg(data, space, fastdct=False, fastupsample=False, strict=True)
        except ValueError as complaint:  # about damage, or a camera's harmless departure from the standard
            if header.process in ARITHMETIC and "Corrupt" in str(complaint):
                raise
    # The decoder finds its place again without a word in many progressive files, and after zeros.
    if pixels is None or header.process == PROGRESSIVE or data.find(LOST_SECTOR, header.scan) >= 0:
        from fabc_dask.sources.decode.jpeg_scans import check_scans

        check_scans(data)
    if header.process != JPEG_LS and (header.process == PROGRESSIVE or channels > header.in_first_scan):
        _check_all_scans_are_there(data, header)
    if channels == 4:
        from PIL.JpegImagePlugin import JpegImageFile

        return np.asarray(JpegImageFile(io.BytesIO(data)).convert("RGB"))
    if pixels is not None and (convert_colour or channels == 1):
        return pixels
    import imagecodecs

    if header.process == JPEG_LS:
        return imagecodecs.jpegls_decode(data)
    if channels == 3 and (header.is_lossless or not convert_colour):
        return imagecodecs.jpeg8_decode(data, colorspace="RGB", outcolorspace="RGB")
    return imagecodecs.jpeg8_decode(data)


def _check_all_scans_are_there(data: bytes, header: Header) -> None:
    """A file that is cut between two scans, and closed, decodes without a warning."""
    missing = {(component, index) for component in header.components[::3] for index in range(64)}
    for marker, body, _ in segments(data):
        if marker == START_OF_SCAN:
            first, last, precision = body[-3:] if header.process == PROGRESSIVE else (0, 63, 0)
            if precision % 16 == 0:
                missing -= set(product(body[1:-3:2], range(first, last + 1)))
    if missing:
        raise ValueError("its last scans are missing")
