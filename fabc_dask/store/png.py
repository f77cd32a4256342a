"""PNG files that can prove they are ours, so that a user's own or corrected mask is never replaced."""

import io
import zlib

import cv2
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.store.folder import Folder

TYPE_COLOURS = (0, 0, 0, 255, 0, 0, 0, 0, 255, 0, 255, 0)  # Nothing, artery, vein and crossing.
END = 12  # The length of the chunk that closes every PNG file.


def _seal(png: bytes) -> bytes:
    """Add a text chunk that holds the checksum of the rest."""
    text = b"Software\0fabc-dask %08x" % zlib.crc32(png)
    chunk = len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)
    return png[:-END] + chunk + png[-END:]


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
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def write_png(folder: Folder, key: str, plane: np.ndarray) -> None:
    """Write a PNG file over nothing but one of ours."""
    if (earlier := folder.read(key)) is not None and not is_sealed(earlier):
        raise edited_error(key)
    folder.write(key, png_bytes(plane))


def edited_error(key: str) -> ImageError:
    return ImageError(f"{key} has been edited, or was written by something else: move it away")


def png_bytes(plane: np.ndarray) -> bytes:
    """A boolean plane as black and white, or a uint8 one as grey or BGR."""
    pixels = plane * np.uint8(255) if plane.dtype == bool else plane
    # Runs of black and white pack smaller and faster as they are than as differences.
    options = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE] if plane.dtype == bool else []
    return _seal(cv2.imencode(".png", pixels, options)[1].tobytes())


def label_png_bytes(labels: np.ndarray) -> bytes:
    """A boolean plane as black and white, or types of vessel in their colours.

    With so few bits a pixel, there is a tenth as much to compress.
    """
    from PIL import Image

    picture, file = Image.fromarray(labels), io.BytesIO()
    if labels.dtype != bool:
        picture.putpalette(TYPE_COLOURS)
    picture.save(file, "PNG", compress_level=1)
    return _seal(file.getvalue())


def remove_png(folder: Folder, key: str) -> None:
    if not is_edited(folder, key):
        folder.remove(key)
