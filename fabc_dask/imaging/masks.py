"""Masks that a caller supplies as arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fabc_dask.errors import ImageError


def as_binary(mask: ArrayLike) -> NDArray[np.bool_]:
    """True where `mask` is in the upper half of its range, so 0/1, 0/255 and a JPEG of either agree."""
    values = np.asarray(mask)
    if values.ndim == 3:
        values = values[..., 0]
    if values.ndim != 2 or not values.size:
        raise ImageError(f"a mask has a height and a width, not the shape {values.shape}")
    return np.ascontiguousarray(values > values.max() / 2)


def as_mask(fov: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A field of view for a picture of `shape`."""
    inside = as_binary(fov)
    if inside.shape != tuple(shape):
        raise ImageError(f"the field of view has shape {inside.shape}, but the picture has {tuple(shape)}")
    if not inside.any():
        raise ImageError("the field of view is empty")
    return inside
