"""PNG files that can prove they are ours, so that a user's own or corrected mask is never replaced."""

import io
import struct
import zlib
from typing import cast

import cv2
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.store.folder import Folder

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# By column: nothing, artery, vein, crossing, and a vessel of no type.
PALETTES = dict.fromkeys(("artery_vein", "label"), bytes.fromhex("000000 ff0000 0000ff 00ff00 ffffff"))
END = 12  # The length of the chunk that closes every PNG file.


def _chunk(kind: bytes, data: bytes = b"") -> bytes:
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def _seal(png: bytes) -> bytes:
    """Add a text chunk that holds the checksum of the rest."""
    return png[:-END] + _chunk(b"tEXt", b"Software\0fabc-dask %08x" % zlib.crc32(png)) + png[-END:]


def is_sealed(data: bytes) -> bool:
    return _seal(data[: -END - len(_seal(b""))] + data[-END:]) == data


def is_edited(folder: Folder, key: str) -> bool:
    """Whether there is a picture that is not as we wrote it. What does not decode is damage, and no edit."""
    data = folder.read(key)
    return data is not None and not is_sealed(data) and decode_png(data) is not None


def decode_png(data: bytes | None) -> np.ndarray | None:
    """A picture's grey levels, or None if it is missing or damaged."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data or b"")) as checked:
            checked.verify()
        with Image.open(io.BytesIO(data or b"")) as picture:
            return np.asarray(picture.convert("L"))
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        return None


def write_png(folder: Folder, key: str, plane: np.ndarray) -> None:
    """Write a PNG file over nothing but one of ours."""
    if (earlier := folder.read(key)) is not None and not is_sealed(earlier):
        raise edited_error(key)
    folder.write(key, png_bytes(plane))


def edited_error(key: str) -> ImageError:
    return ImageError(f"{key} has been edited, or was written by something else: move it away")


def png_bytes(pixels: np.ndarray, palette: bytes = b"", opacities: bytes = b"") -> bytes:
    """A boolean plane as black and white, or a uint8 one as grey, as BGR, or as indices into `palette`."""
    if pixels.dtype != bool and not palette:
        return _seal(cv2.imencode(".png", pixels)[1].tobytes())
    from imagecodecs import zlibng_encode

    # Long runs need no filter, and zlib-ng alone packs them three times as fast as any PNG library does.
    rows = np.zeros((len(pixels), 1 + pixels.shape[1]), np.uint8)
    np.multiply(pixels.view(np.uint8), 1 if palette else 255, out=rows[:, 1:])
    header = struct.pack(">IIBB3x", *pixels.shape[::-1], 8, 3 if palette else 0)
    chunks = {
        b"IHDR": header,
        b"PLTE": palette,
        b"tRNS": opacities,
        b"IDAT": bytes(zlibng_encode(cast(bytes, rows), level=2)),
    }
    return _seal(SIGNATURE + b"".join(_chunk(*each) for each in chunks.items() if each[1]) + _chunk(b"IEND"))


def remove_png(folder: Folder, key: str) -> None:
    if not is_edited(folder, key):
        folder.remove(key)
