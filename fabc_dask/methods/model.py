"""A fitted method, applied to photographs of any size."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.errors import ImageError
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.scale import Scaled, Window
from fabc_dask.methods.protocol import Floats, Mask, Method, Parameters, Prepared
from fabc_dask.methods.tiles import score_by_tile

if TYPE_CHECKING:
    from fabc_dask.scoring.subjects import Cohort

_BAND = 64  # Rows.


def rescale(
    photograph: NDArray[np.uint8], fov: Mask, parameters: Parameters, *, whole_frame: bool = False
) -> Scaled:
    """At the working scale of `parameters`, or with `whole_frame`, neither cropped nor rescaled."""
    diameter = fov_diameter(fov)
    if whole_frame:
        return Scaled(photograph, fov, Window.whole(fov.shape), diameter)
    scaled = Scaled.of(
        photograph, fov, Window.around(fov, diameter, parameters.working_diameter(diameter)), diameter
    )
    if not scaled.fov.any():
        raise ImageError("the field of view is too thin to hold vessels")
    return scaled


def prepare(method: Method, scaled: Scaled, *, bright_vessels: bool = False) -> Prepared:
    photograph = 255 - scaled.photograph if bright_vessels else scaled.photograph
    return method.prepare(photograph, scaled.fov, scaled.diameter)


class Segmentation:
    """The vessels of one photograph, at its own size, from the `score` of its `scaled` copy."""

    def __init__(self, method: Method, scaled: Scaled, score: Floats, fov: Mask) -> None:
        self.fov, self.fov_diameter, self.scaled = fov, scaled.diameter, scaled
        self._score = scaled.window.to_photograph(score)
        self.mask: Mask = scaled.window.uncrop(method.finish(self._score, scaled.window.crop(fov)))

    def score(self) -> Floats:
        """The log-odds of vessel. It means nothing outside the field of view."""
        return self.scaled.window.uncrop(self._score, -np.inf)

    def probability(self, *, as_bytes: bool = False) -> np.ndarray:
        """From 0 to 1, or `as_bytes` to 255, and 0 outside the field of view."""
        window = self.scaled.window
        whole = np.zeros(window.frame, np.uint8 if as_bytes else np.float32)
        for top in range(0, window.height, _BAND):  # A large photograph's floats would take much memory.
            rows = slice(top, top + _BAND)
            band = (np.tanh(self._score[rows] / 2) + 1) * window.crop(self.fov)[rows] / 2
            window.crop(whole)[rows] = cv2.convertScaleAbs(band, alpha=255) if as_bytes else band
        return whole


class TrainingImage(NamedTuple):
    name: str
    digest: str


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted method, and the images and subjects that it was fitted to."""

    fitted: Method
    training_images: tuple[TrainingImage, ...] = ()
    training_subjects: tuple[Cohort, ...] = ()

    @property
    def method(self) -> str:
        return self.fitted.name

    def describe(self) -> dict[str, Any]:
        """Everything about the model but its subjects, as JSON data."""
        return {
            "method": self.method,
            "parameters": self.fitted.parameters.model_dump(mode="json"),
            "features": list(self.fitted.feature_names),
            "training_images": [image._asdict() for image in self.training_images],
            "learned": self.fitted.learned(),
        }

    @cached_property
    def digest(self) -> str:
        """Equal for two models exactly when their descriptions are."""
        text = json.dumps(self.describe(), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def segment(
        self, photograph: NDArray[np.uint8], fov: Mask | None = None, *, bright_vessels: bool = False
    ) -> Segmentation:
        """Segment an 8-bit RGB photograph in this thread. Without `fov`, the field of view is found."""
        fov = find_fov(photograph) if fov is None else fov
        scaled = rescale(photograph, fov, self.fitted.parameters)
        prepared = prepare(self.fitted, scaled, bright_vessels=bright_vessels)
        return Segmentation(self.fitted, scaled, score_by_tile(self.fitted, prepared), fov)

    def __repr__(self) -> str:
        return (
            f"<Model {self.method}, trained on {len(self.training_images)} images, digest {self.digest[:8]}>"
        )
