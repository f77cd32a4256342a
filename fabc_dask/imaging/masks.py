"""A field of view that a caller supplies as an array."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fabc_dask.errors import ImageError


def as_mask(fov: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """True where `fov` is in the upper half of its range, so 0/1, 0/255 and a JPEG of either agree."""
    values = np.asarray(fov)
    if values.ndim == 3:
        values = values[..., 0]
    if values.shape != tuple(shape):
        raise ImageError(f"the field of view has shape {values.shape}, but the photograph has {tuple(shape)}")
    if not values.any():
        raise ImageError("the field of view is empty")
    return np.ascontiguousarray(values > values.max() / 2)
