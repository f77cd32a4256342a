"""Other colour spaces as RGB."""

import numpy as np

_YCC_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])


def ycc_to_rgb(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Convert full-range luminance and chrominance, at their own depth."""
    import cv2  # pydicom's conversion takes 8 bits only, and several float copies

    offset = _YCC_TO_RGB @ [0, -(2 ** (bits - 1)), -(2 ** (bits - 1))]
    native = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    rgb = cv2.transform(native, np.column_stack([_YCC_TO_RGB, offset]))
    return np.minimum(rgb, min(2**bits - 1, np.iinfo(native.dtype).max), out=rgb)


def cmyk_to_rgb(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Convert the first four channels to 8-bit RGB."""
    from PIL import Image

    inks = (pixels[..., :4] >> (bits - 8)).astype(np.uint8, order="C")
    return np.asarray(Image.frombuffer("CMYK", inks.shape[1::-1], inks.data).convert("RGB"))
