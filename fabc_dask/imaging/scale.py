"""Bring a photograph to the scale that a model works at, and the result back."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.errors import ImageError

# Resampling blurs, which costs more than a scale this far off.
SCALE_TOLERANCE = 0.05
# Working pixels kept around the field of view, so that its rim is still a rim.
MARGIN = 8


@dataclass(frozen=True)
class Window:
    """The part of a `frame` that holds the field of view, and its `shape` at the working scale."""

    frame: tuple[int, int]
    top: int
    left: int
    height: int
    width: int
    shape: tuple[int, int]

    @classmethod
    def around(cls, fov: NDArray[np.bool_], diameter: float, working_diameter: float) -> Window:
        zoom = _worthwhile(working_diameter / diameter)
        x, y, width, height = cv2.boundingRect(fov.view(np.uint8))
        if max(height, width) * zoom > 4 * working_diameter:
            raise ImageError("the field of view is scattered over the frame, not one region")
        margin = math.ceil(MARGIN / zoom)
        top, left = max(y - margin, 0), max(x - margin, 0)
        height, width = (
            min(y + height + margin, fov.shape[0]) - top,
            min(x + width + margin, fov.shape[1]) - left,
        )
        return cls((fov.shape[0], fov.shape[1]), top, left, height, width, (height, width)).zoomed(zoom)

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Window:
        """Neither cropped nor rescaled."""
        frame = (shape[0], shape[1])
        return cls(frame, 0, 0, *frame, frame)

    def zoomed(self, zoom: float) -> Window:
        height, width = (max(1, round(side * _worthwhile(zoom))) for side in self.shape)
        return replace(self, shape=(height, width))

    def crop(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.top + self.height, self.left : self.left + self.width]

    def to_working(self, photograph: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return _resize(self.crop(photograph), self.shape)

    def coverage(self, mask: NDArray[np.bool_]) -> NDArray[np.float32]:
        """The share of each working pixel that `mask` covers."""
        return _resize(self.crop(mask).view(np.uint8) * np.uint8(255), self.shape) / np.float32(255)

    def to_photograph(self, plane: NDArray[np.float32]) -> NDArray[np.float32]:
        """A working plane at the photograph's scale, still cropped to the window."""
        return _resize(plane, (self.height, self.width))

    def repeated(self, labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """At every pixel of the frame, the nearest of a working plane of `labels`."""
        rows, columns = (
            (np.arange(frame) - start + 0.5) * working / own
            for frame, start, own, working in zip(
                self.frame, (self.top, self.left), (self.height, self.width), self.shape, strict=True
            )
        )
        return labels.take(columns.astype(int), 1, mode="clip").take(rows.astype(int), 0, mode="clip")

    def uncrop(self, cropped: np.ndarray, fill: float = 0) -> np.ndarray:
        whole = np.full(self.frame, fill, cropped.dtype)
        self.crop(whole)[:] = cropped
        return whole


class Scaled(NamedTuple):
    """A photograph and its field of view in a `window`, at a working scale, and the diameter that it had."""

    photograph: NDArray[np.uint8]
    fov: NDArray[np.bool_]
    window: Window
    diameter: float

    @classmethod
    def of(
        cls, photograph: NDArray[np.uint8], fov: NDArray[np.bool_], window: Window, diameter: float
    ) -> Scaled:
        return cls(window.to_working(photograph), window.coverage(fov) > 0.5, window, diameter)


def _worthwhile(zoom: float) -> float:
    return 1 if abs(zoom - 1) <= SCALE_TOLERANCE else zoom


def _resize(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if image.shape[:2] == shape:
        return np.ascontiguousarray(image)
    while image.shape[0] >= 3 * shape[0] and image.shape[1] >= 3 * shape[1]:
        # Halving is the same average of areas, several times as fast.
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    shrinking = shape[0] * shape[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
