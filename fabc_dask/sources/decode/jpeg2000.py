"""JPEG 2000 at its full bit depth, as a JP2 file or a bare codestream."""

import struct

import imagecodecs
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.imaging.pixels import check_size
from fabc_dask.sources.decode.colour import cmyk_to_rgb, ycc_to_rgb

_CODESTREAM = b"\xff\x4f\xff\x51"
_CODING_STYLE = 0x52
_BILEVEL, _CMYK, _RGB, _GREY, _YCC, _WIDE_RGB, _WIDE_YCC = 0, 12, 16, 17, 18, (20, 21), (3, 24)


def decode_jpeg2000(data: bytes, declared: str = "") -> np.ndarray:
    """Return grey or RGB pixels. `declared` is the photometric interpretation of a DICOM file around it."""
    start = data.index(_CODESTREAM, 0 if data.startswith(_CODESTREAM) else data.index(b"jp2c"))
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", data, start + 8)
    check_size(bottom - top, right - left)
    if channels > 5:
        raise ImageError(f"{channels} channels are not those of a photograph")
    box = data.find(b"colr\x01", 0, start)
    space = int.from_bytes(data[box + 7 : box + 11]) if box >= 0 else _RGB
    if space not in (_BILEVEL, _CMYK, _RGB, _GREY, _YCC, *_WIDE_RGB, *_WIDE_YCC):
        raise ImageError(f"the JPEG 2000 colour space {space} is not supported")
    is_declared_ycc = declared.startswith("YBR_FULL")
    # Writers put "YCC" in the box or in DICOM for a transform that the codestream undoes by itself.
    if declared and _has_colour_transform(data, start) and not (is_declared_ycc and space == _YCC):
        return imagecodecs.jpeg2k_decode(data[start:], numthreads=1)
    pixels, bits = imagecodecs.jpeg2k_decode(data, numthreads=1), depth % 128 + 1
    if space == _CMYK:
        return cmyk_to_rgb(pixels, bits)
    is_subsampled = channels > 1 and data[start + 43 : start + 45] != data[start + 46 : start + 48]
    is_converted = space == _YCC or is_subsampled  # by the decoder
    is_ycc = space in _WIDE_YCC or is_declared_ycc
    return ycc_to_rgb(pixels[..., :3], bits) if is_ycc and not is_converted else pixels


def _has_colour_transform(data: bytes, start: int) -> bool:
    position = start + 2
    while data[position + 1] != _CODING_STYLE:
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return bool(data[position + 8])
