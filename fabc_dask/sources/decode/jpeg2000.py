"""JPEG 2000 at its full bit depth, as a JP2 file or a bare codestream."""

import struct

import imagecodecs
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.imaging.pixels import check_size

_CODESTREAM = b"\xff\x4f\xff\x51"
_CODING_STYLE = 0x52


def decode_jpeg2000(data: bytes) -> np.ndarray:
    right, bottom, left, top, channels = struct.unpack_from(">4I16xH", data, _codestream(data) + 8)
    check_size(bottom - top, right - left)
    if channels > 4:
        raise ImageError(f"{channels} channels are not those of a photograph")
    return imagecodecs.jpeg2k_decode(data, numthreads=1)


def has_colour_transform(data: bytes) -> bool:
    """Read the flag that makes the decoder turn luminance and chrominance into RGB."""
    position = _codestream(data) + 2
    while data[position + 1] != _CODING_STYLE:
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return bool(data[position + 8])


def _codestream(data: bytes) -> int:
    return data.index(_CODESTREAM, 0 if data.startswith(_CODESTREAM) else data.index(b"jp2c"))
