"""The one form in which every photograph is processed: 8-bit RGB."""

import numpy as np
from numpy.typing import ArrayLike

from fabc_dask.errors import ImageError

MAX_PIXELS = 100_000_000
MIN_SIDE = 32

_SENSOR_DEPTHS = (8, 10, 12, 14, 16, 24, 32, 64)
_BAND_ROWS = 128


def check_size(height: int, width: int) -> None:
    """Raise ImageError unless an image of this size can be used. Readers call this before they decode."""
    if height * width > MAX_PIXELS:
        raise ImageError(f"{width} x {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels")
    if min(height, width) < MIN_SIDE:
        raise ImageError(f"{width} x {height} pixels is too small: each side needs at least {MIN_SIDE}")


def as_photograph(array: ArrayLike) -> np.ndarray:
    """Return `array` as C-contiguous uint8 RGB of shape (H, W, 3), without a copy if it is so already.

    `array` is (H, W), or (H, W, C) with grey, grey and alpha, RGB or RGBA channels. Alpha is dropped.
    Integers have the smallest depth that holds their largest value (8, 10, 12, 14, 16, 24 or 32 bits), and
    keep its top 8 bits. Floats run from 0 to 1, or over one of those ranges.
    """
    colour = _colour_channels(np.asarray(array))
    if colour.dtype != np.uint8:
        colour = _to_bytes(colour)
    if colour.shape[2] == 3 and colour.flags.c_contiguous:
        return colour
    photograph = np.empty((*colour.shape[:2], 3), np.uint8)
    for channel in range(3):  # NumPy copies a long strided axis much faster than a last axis of 3
        photograph[..., channel] = colour[..., channel % colour.shape[2]]
    return photograph


def _colour_channels(array: np.ndarray) -> np.ndarray:
    if array.size == 0:
        raise ImageError(f"the image is empty: its shape is {array.shape}")
    if array.dtype.kind == "b":
        raise ImageError("the image is black and white only, like a mask, and not a photograph")
    if array.dtype.kind not in "uif":
        raise ImageError(f"pixels must be integers or floats, not {array.dtype}")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:
        raise ImageError(f"shape {array.shape} has its channels first: use numpy.moveaxis(image, 0, -1)")
    if array.ndim != 3 or array.shape[2] > 4:
        raise ImageError(f"one image has shape (H, W) or (H, W, 1 to 4 channels), not {array.shape}")
    check_size(*array.shape[:2])
    return array[..., :3] if array.shape[2] >= 3 else array[..., :1]


def _to_bytes(colour: np.ndarray) -> np.ndarray:
    low, high = colour.min().item(), colour.max().item()
    is_float = colour.dtype.kind == "f"
    if is_float and not np.isfinite([float(low), float(high)]).all():
        raise ImageError("the image holds NaN or infinite values")
    overshoot = 0.25 if is_float else 0  # resampling rings past the ends of the range
    if low < -overshoot * max(high, 0):
        raise ImageError(f"pixel values run from {low:g} to {high:g}, but must not be negative")
    if is_float and high > 65535 * (1 + overshoot):
        raise ImageError(f"pixel values reach {high:g}, but floats must run from 0 to 1, 255 or 65535")
    depth = next(bits for bits in _SENSOR_DEPTHS if high < 2**bits * (1 + overshoot))
    if not is_float and 8 < depth < 16 and _is_widened_from_bytes(colour):
        depth = 16
    scale = 255 if high < 2 else 255 / (2**depth - 1)
    result = np.empty(colour.shape, np.uint8)
    for top in range(0, len(colour), _BAND_ROWS):
        band = colour[top : top + _BAND_ROWS]
        if is_float:
            result[top : top + _BAND_ROWS] = np.rint(band.astype(np.float32) * scale).clip(0, 255)
        else:
            result[top : top + _BAND_ROWS] = band >> (depth - 8)
    return result


def _is_widened_from_bytes(colour: np.ndarray) -> bool:
    """Tell a dark 8-bit picture saved in 16 bits from a bright one of fewer bits."""
    sample = colour[::8, ::8]
    return bool(sample.any()) and not ((sample % 257).any() and (sample % 256).any())
