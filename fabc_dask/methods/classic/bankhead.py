"""Thresholded wavelet levels (Bankhead et al. 2012).

A fixed share of the field of view is called vessel, so this method cannot measure vessel density.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from fabc_dask.features.starlet import wavelet_levels
from fabc_dask.imaging.fov import fov_diameter
from fabc_dask.methods.classic.inverted import FilterBankMethod, inverted_green, standardised
from fabc_dask.methods.protocol import Floats, Mask, Parameters, Prepared, Training

# A logistic fit to DRIVE's training images, which turns the standardised response into rough log-odds.
EVEN_ODDS, LOG_ODDS_PER_UNIT = 1.2, 2.4


class BankheadParameters(Parameters):
    """Areas are in pixels of the working scale. `share` takes the place of a threshold."""

    threshold: None = None
    levels: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field((2, 3), min_length=1)
    share: float = Field(0.15, gt=0, lt=1)
    min_object: int = Field(75, ge=0)
    min_hole: int = Field(0, ge=0)

    @field_validator("levels")
    @classmethod
    def _ascending(cls, levels: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(levels)))


class Bankhead(FilterBankMethod):
    """A high level reaches across the whole image, so `prepare` makes the one plane of response."""

    name = "bankhead"
    parameter_type = BankheadParameters
    learns = False
    parameters: BankheadParameters
    halo = 0
    feature_names = ("wavelet_response",)

    def __init__(self, parameters: BankheadParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters = parameters

    def learned(self) -> dict[str, Any]:
        return {}

    def fit(self, training: Training) -> list[Self]:
        return [self] * len(training.held_out)

    @classmethod
    def prepare_each(
        cls, methods: Sequence[Self], photograph: NDArray[np.uint8], fov: Mask
    ) -> Iterator[Prepared]:
        wanted = {level for method in methods for level in method.parameters.levels}
        transform = enumerate(wavelet_levels(inverted_green(photograph, fov), max(wanted)), 1)
        levels = {level: plane for level, plane in transform if level in wanted}
        for method in methods:
            first, *others = (levels[level] for level in method.parameters.levels)
            yield Prepared(standardised(sum(others, first), fov)[None])

    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        return tile

    def score(self, features: Floats) -> Floats:
        return (features[0] - EVEN_ODDS) * LOG_ODDS_PER_UNIT

    def finish(self, score: Floats, fov: Mask) -> Mask:
        return Finisher(score, fov, self.parameters.fov_diameter).mask(self.parameters)


class Finisher:
    """The masks of one score."""

    def __init__(self, score: Floats, fov: Mask, working_diameter: float | None) -> None:
        self._score, self._fov = score, fov
        # How many of the photograph's pixels one working pixel covers.
        self.pixel_area = (fov_diameter(fov) / working_diameter) ** 2 if working_diameter else 1
        eroded = cv2.erode(fov.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        self._inside = eroded if eroded.any() else fov
        self._ranked = np.sort(score[self._inside])

    def objects(self, share: float) -> tuple[NDArray[np.intp], np.ndarray, NDArray[np.intp]]:
        cut = self._ranked[min(int((1 - share) * len(self._ranked)), len(self._ranked) - 1)]
        return _components((self._score > cut) & self._inside, 8)

    def mask(self, parameters: BankheadParameters) -> Mask:
        mask = _large(self.objects(parameters.share), parameters.min_object * self.pixel_area)
        if parameters.min_hole:
            mask = ~_large(_components(~mask, 4), parameters.min_hole * self.pixel_area) & self._fov
        return mask


def _components(mask: Mask, connectivity: int) -> tuple[NDArray[np.intp], np.ndarray, NDArray[np.intp]]:
    """The flat positions in `mask`, the plane of component numbers from 1, and each number's area."""
    count, numbers = cv2.connectedComponents(mask.view(np.uint8), connectivity=connectivity)
    pixels, numbers = np.flatnonzero(mask), np.asarray(numbers, np.int32)
    return pixels, numbers, np.bincount(numbers.ravel().take(pixels), minlength=count)


def _large(components: tuple[NDArray[np.intp], np.ndarray, NDArray[np.intp]], smallest: float) -> Mask:
    pixels, numbers, areas = components
    mask = np.zeros(numbers.shape, bool)
    mask.ravel()[pixels] = (areas >= smallest).take(numbers.ravel().take(pixels))
    return mask
