"""Gabor wavelet features and a Bayesian classifier (Soares et al. 2006)."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from fabc_dask.features.oriented import (
    GABOR_ANGLES,
    GABOR_ELONGATION,
    GABOR_FREQUENCY,
    gabor_modulus,
    gabor_reach,
)
from fabc_dask.methods.classic.classifiers.linear import Linear, fit_least_squares
from fabc_dask.methods.classic.classifiers.mixture import Mixtures, fit_mixtures
from fabc_dask.methods.classic.classifiers.neighbours import Neighbours, keep_samples
from fabc_dask.methods.classic.inverted import FilterBankMethod, inverted_green, standardised
from fabc_dask.methods.classic.pooled import MAX_SAMPLES, draw, start_folds
from fabc_dask.methods.protocol import Floats, Mask, Parameters, Prepared, Training
from fabc_dask.methods.tiles import by_tile

# The nearest-neighbour model is its samples, so it takes fewer.
DEFAULT_SAMPLES = {"gmm": 1_000_000, "lmse": 1_000_000, "knn": 50_000}
# The wavelet is narrow-band: a coarser grid holds it while its scale spans this many of that grid's pixels.
COARSEST_SCALE = 3
# Below this, the one-dimensional passes of `gabor_modulus` are too narrow for the pixels.
FINEST_SCALE = 1.4


class SoaresParameters(Parameters):
    scales: tuple[Annotated[float, Field(ge=1, le=100)], ...] = Field(
        (2.0, 3.0, 4.0, 5.0), min_length=1, max_length=32
    )
    classifier: Literal["gmm", "knn", "lmse"] = "gmm"
    samples: int | None = Field(None, ge=100, le=MAX_SAMPLES)
    vessel_gaussians: int = Field(20, ge=1, le=500)
    background_gaussians: int = Field(20, ge=1, le=500)
    iterations: int = Field(40, ge=1, le=10_000)
    neighbours: int = Field(31, ge=1, le=1000)

    @field_validator("scales")
    @classmethod
    def _ascending(cls, scales: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(scales)))

    @property
    def sample_count(self) -> int:
        return self.samples or DEFAULT_SAMPLES[self.classifier]


def wavelet_modulus(plane: Floats, scale: float) -> Floats:
    """The largest modulus over the angles at one scale, of a whole plane, made tile by tile."""
    if scale < FINEST_SCALE:
        return _direct_modulus(plane, scale)
    step = max(1, int(scale / COARSEST_SCALE))
    height, width = plane.shape
    if step > 1:
        plane = np.pad(plane, ((0, -height % step), (0, -width % step)), mode="symmetric")
        plane = np.asarray(cv2.resize(plane, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA))
    halo = gabor_reach([scale / step])

    def modulus(tile: Floats) -> Floats:
        shape = (tile.shape[1] - 2 * halo, tile.shape[2] - 2 * halo)
        return gabor_modulus(np.ascontiguousarray(tile[0]), [scale / step], shape)

    coarse = by_tile(modulus, plane[None], halo)
    if step > 1:
        coarse = np.asarray(cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC))
    return coarse[:height, :width] * np.float32(step)


def _direct_modulus(plane: Floats, scale: float) -> Floats:
    reach, largest = int(4 * GABOR_ELONGATION * scale), np.zeros_like(plane)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] / scale
    for angle in np.arange(GABOR_ANGLES) * np.pi / GABOR_ANGLES:
        turned = (x + 1j * y) * np.exp(1j * angle)
        along, across = turned.real / GABOR_ELONGATION, turned.imag
        wavelet = np.exp(1j * GABOR_FREQUENCY * across - (along**2 + across**2) / 2) / scale
        real, imaginary = (
            cv2.filter2D(plane, -1, part.astype(np.float32), borderType=cv2.BORDER_REFLECT)
            for part in (wavelet.real, wavelet.imag)
        )
        np.maximum(largest, cv2.magnitude(real, imaginary), out=largest)
    return largest


class Soares(FilterBankMethod):
    """Each feature is standardised over its whole image, so `prepare` makes the few planes, and the
    tiles classify them.
    """

    name = "soares"
    parameter_type = SoaresParameters
    parameters: SoaresParameters
    halo = 0

    def __init__(self, parameters: SoaresParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters, self.threshold = parameters, parameters.threshold or 0.0
        self.feature_names = ("inverted_green", *(f"gabor_{scale:g}" for scale in parameters.scales))
        if learned is None:
            return
        self._learned = dict(learned)
        self._classifier: Mixtures | Neighbours | Linear
        if parameters.classifier == "knn":
            self._classifier = Neighbours(learned, parameters.neighbours)
        else:
            self._classifier = Mixtures(learned) if parameters.classifier == "gmm" else Linear(learned)

    def learned(self) -> dict[str, Any]:
        return self._learned

    @classmethod
    def prepare_each(
        cls, methods: Sequence[Self], photograph: NDArray[np.uint8], fov: Mask
    ) -> Iterator[Prepared]:
        plane = inverted_green(photograph, fov)
        intensity = standardised(plane, fov)
        modulus = cache(lambda scale: standardised(wavelet_modulus(plane, scale), fov))
        for method in methods:
            yield Prepared(np.stack([intensity, *map(modulus, method.parameters.scales)]))

    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        return tile

    def score(self, features: Floats) -> Floats:
        return self._classifier.log_odds(features.reshape(len(features), -1)).reshape(features.shape[1:])

    def fit(self, training: Training) -> list[Self]:
        return next(self.fit_each([self], training))

    @classmethod
    def fit_each(cls, methods: Sequence[Self], training: Training) -> Iterator[list[Self]]:
        """Sample every scale once, and give each method its columns."""
        settings = [method.parameters for method in methods]
        scales = sorted({scale for parameters in settings for scale in parameters.scales})
        widest = cls(settings[0].model_copy(update={"scales": tuple(scales)}))
        drawn = cache(partial(draw, training, widest))
        started = [
            start_folds(training, drawn(parameters.sample_count), partial(_learn, parameters, scales))
            for parameters in settings
        ]
        for parameters, folds in zip(settings, started, strict=True):
            yield [cls(parameters, learned) for learned in training.executor.gather(folds)]


def _learn(parameters: SoaresParameters, scales: list[float], values: Floats, labels: Mask) -> dict[str, Any]:
    values = values[:, [0, *(1 + scales.index(scale) for scale in parameters.scales)]]
    if parameters.classifier == "gmm":
        components = (parameters.background_gaussians, parameters.vessel_gaussians)
        return fit_mixtures(values, labels, components, parameters.iterations, parameters.seed)
    return (
        keep_samples(values, labels) if parameters.classifier == "knn" else fit_least_squares(values, labels)
    )
