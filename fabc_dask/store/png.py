"""PNG files that can prove they are ours, so that a user's own or corrected mask is never replaced."""

import zlib

import cv2
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.store.folder import Folder

END = 12  # The length of the chunk that closes every PNG file.


def _seal(png: bytes) -> bytes:
    """Add a text chunk that holds the checksum of the rest."""
    text = b"Software\0fabc-dask %08x" % zlib.crc32(png)
    chunk = len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)
    return png[:-END] + chunk + png[-END:]


def _is_sealed(data: bytes) -> bool:
    return _seal(data[: -END - len(_seal(b""))] + data[-END:]) == data


def write_png(folder: Folder, key: str, plane: np.ndarray) -> None:
    """Write a boolean plane as black and white, or a uint8 one as grey or BGR."""
    if (earlier := folder.read(key)) is not None and not _is_sealed(earlier):
        raise ImageError(f"{key} has been edited, or was written by something else: move it away")
    pixels = plane * np.uint8(255) if plane.dtype == bool else plane
    # Runs of black and white pack smaller and faster as they are than as differences.
    options = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE] if plane.dtype == bool else []
    folder.write(key, _seal(cv2.imencode(".png", pixels, options)[1].tobytes()))


def remove_png(folder: Folder, key: str) -> None:
    if (earlier := folder.read(key)) is not None and _is_sealed(earlier):
        folder.remove(key)
