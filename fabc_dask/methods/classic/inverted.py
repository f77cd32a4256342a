"""What the methods of Soares, Nguyen and Bankhead share: a plane with bright vessels, and its moments."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.border import extend_border
from fabc_dask.methods.protocol import Floats, Mask, Method, Prepared

RIM_PIXELS = 5
# Far below one grey level. A flat plane's rounding errors are not standardised into vessels.
SMALLEST_DEVIATION = 1e-4


class FilterBankMethod(Method):
    """A method whose settings pick from one bank of filters, so that many can be prepared at little cost."""

    @classmethod
    @abstractmethod
    def prepare_each(
        cls, methods: Sequence[Self], photograph: NDArray[np.uint8], fov: Mask
    ) -> Iterator[Prepared]:
        """What `prepare` gives for each of `methods`."""

    def prepare(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> Prepared:
        return next(self.prepare_each([self], photograph, fov))


def inverted_green(photograph: NDArray[np.uint8], fov: Mask) -> Floats:
    """One minus the green plane, extended past the rim of the field of view."""
    return extend_border(np.divide(255 - photograph[..., 1], 255, dtype=np.float32), fov, RIM_PIXELS)


def moments(plane: Floats, fov: Mask) -> tuple[float, float]:
    """The mean and standard deviation inside the field of view."""
    mean, deviation = cv2.meanStdDev(plane, mask=fov.view(np.uint8))
    return mean.item(), max(deviation.item(), SMALLEST_DEVIATION)


def standardised(plane: Floats, fov: Mask) -> Floats:
    mean, deviation = moments(plane, fov)
    return (plane - np.float32(mean)) * np.float32(1 / deviation)
