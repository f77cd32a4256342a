"""The one small copy of a photograph from which all of its anatomy is read."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.fov import fov_diameter, shows_two_fields
from fabc_dask.imaging.scale import Scaled, Window

DIAMETER = 640


class Point(NamedTuple):
    """A position in pixels. The middle of the top left pixel is (0, 0)."""

    x: float
    y: float


class Retina(NamedTuple):
    """A photograph and its field of view, cropped to `window`, with a field `DIAMETER` pixels across."""

    photograph: NDArray[np.uint8]
    fov: NDArray[np.bool_]
    window: Window
    # Whether the whole photograph shows more than one field. This copy may hold only one of them.
    two_fields: bool = False

    @classmethod
    def of(
        cls,
        photograph: NDArray[np.uint8],
        fov: NDArray[np.bool_],
        diameter: float | None = None,
        *,
        bright_vessels: bool = False,
        scaled: Scaled | None = None,
    ) -> Retina:
        """From (H, W, 3) RGB bytes and their (H, W) field of view.

        Its `diameter`, and a copy that a model has `scaled`, save work where they are known already.
        """
        diameter = diameter or fov_diameter(fov)
        window = Window.around(fov, diameter, DIAMETER)
        if scaled is None or scaled.window != window:
            scaled = Scaled.of(photograph, fov, window, diameter)
        small = 255 - scaled.photograph if bright_vessels else scaled.photograph
        return cls(small, scaled.fov, window, shows_two_fields(photograph))

    def zoomed(self, zoom: float) -> Retina:
        whole = Window.whole(self.fov.shape).zoomed(zoom)
        small = Scaled.of(self.photograph, self.fov, whole, DIAMETER)
        return self._replace(photograph=small.photograph, fov=small.fov, window=self.window.zoomed(zoom))

    @property
    def is_grey(self) -> bool:
        """Also if it is grey with a tint: its channels then rise and fall together."""
        colours = self.photograph[::6, ::6][self.fov[::6, ::6]].astype(np.float32)
        return len(colours) < 4 or bool(np.linalg.eigvalsh(np.cov(colours.T))[1] < 1)

    def square(self, centre: Point, side: float, size: int) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """The picture and the field of view in a square of this copy, brought to `size` pixels a side."""
        both = cv2.cvtColor(self.photograph, cv2.COLOR_RGB2RGBA)
        both = cv2.copyTo(both, self.fov.view(np.uint8))
        # Interpolation alone would alias when it shrinks, so it leaves a whole factor to an average.
        factor = max(1, round(side / size))
        step = side / (size * factor)
        corner = np.array(centre) - (side - step) / 2
        matrix = np.column_stack([np.eye(2) * step, corner])
        large = cv2.warpAffine(
            both, matrix, (size * factor,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        small = cv2.resize(large, (size, size), interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGBA2RGB), np.uint8), small[..., 3] > 250

    @property
    def centre(self) -> Point:
        x, y, width, height = cv2.boundingRect(self.fov.view(np.uint8))
        return Point(x + (width - 1) / 2, y + (height - 1) / 2)

    def to_photograph(self, points: np.ndarray) -> np.ndarray:
        """Positions (x, y) in this copy, along the last axis, as positions in the photograph."""
        return (points + 0.5) * self.pixel - 0.5 + (self.window.left, self.window.top)

    def from_photograph(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5 - (self.window.left, self.window.top)) / self.pixel - 0.5

    @property
    def pixel(self) -> np.ndarray:
        """The width and height of this copy's pixels, in the photograph's."""
        return np.array([self.window.width, self.window.height]) / self.window.shape[::-1]
