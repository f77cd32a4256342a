"""The pictures that a caller holds, as arrays."""

from typing import Any

import numpy as np
from PIL import Image

from fabc_dask.imaging.pixels import as_photograph


def photograph_from(image: Any) -> np.ndarray:
    """An array or a Pillow image as uint8 RGB. NumPy alone would take a palette's indices for greys."""
    if isinstance(image, Image.Image):
        from fabc_dask.sources.decode.photograph import photograph_of

        return photograph_of(image)
    return as_photograph(image)


def mask_from(mask: Any) -> Any:
    """A mask in which bright is true."""
    return mask.convert("L") if isinstance(mask, Image.Image) and mask.mode in ("P", "PA", "CMYK") else mask
