"""A fitted method, applied to photographs of any size."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.errors import ImageError
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.imaging.scale import Scaled, Window
from fabc_dask.methods.protocol import Floats, Mask, Method, Parameters, Prepared
from fabc_dask.methods.tiles import score_by_tile

if TYPE_CHECKING:
    from fabc_dask.scoring.subjects import Cohort


class Working(NamedTuple):
    """A photograph prepared at a method's working scale."""

    prepared: Prepared
    fov: Mask
    window: Window
    fov_diameter: float


def rescale(
    photograph: NDArray[np.uint8], fov: Mask, parameters: Parameters, *, whole_frame: bool = False
) -> Scaled:
    """At the working scale of `parameters`, or with `whole_frame`, neither cropped nor rescaled."""
    diameter = fov_diameter(fov)
    if whole_frame:
        frame = (fov.shape[0], fov.shape[1])
        return Scaled(photograph, fov, Window(frame, 0, 0, *frame, frame), diameter)
    scaled = Scaled.of(
        photograph, fov, Window.around(fov, diameter, parameters.working_diameter(diameter)), diameter
    )
    if not scaled.fov.any():
        raise ImageError("the field of view is too thin to hold vessels")
    return scaled


def to_working(
    method: Method,
    photograph: NDArray[np.uint8],
    fov: Mask,
    *,
    bright_vessels: bool = False,
    whole_frame: bool = False,
) -> Working:
    return _prepared(
        method, rescale(photograph, fov, method.parameters, whole_frame=whole_frame), bright_vessels
    )


def _prepared(method: Method, scaled: Scaled, bright_vessels: bool) -> Working:
    photograph, fov, window, diameter = scaled
    prepared = method.prepare(255 - photograph if bright_vessels else photograph, fov, diameter)
    return Working(prepared, fov, window, diameter)


class Segmentation:
    """The vessels of one photograph, at its own size."""

    def __init__(
        self, method: Method, working: Working, score: Floats, fov: Mask, scaled: Scaled | None = None
    ) -> None:
        self.fov, self.fov_diameter, self.scaled = fov, working.fov_diameter, scaled
        self._window, self._score = working.window, working.window.to_photograph(score)
        self.mask: Mask = self._window.uncrop(method.finish(self._score, self._window.crop(fov)))

    def score(self) -> Floats:
        """The log-odds of vessel. It means nothing outside the field of view."""
        return self._window.uncrop(self._score, -np.inf)

    def probability(self) -> Floats:
        """From 0 to 1, and 0 outside the field of view."""
        whole = np.zeros(self._window.frame, np.float32)
        probability = np.divide(self._score, 2, out=self._window.crop(whole))  # In place, to spare memory.
        np.tanh(probability, out=probability)
        probability += 1
        probability *= self._window.crop(self.fov)
        probability /= 2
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
        working = _prepared(self.fitted, scaled, bright_vessels)
        return Segmentation(self.fitted, working, score_by_tile(self.fitted, working.prepared), fov, scaled)

    def __repr__(self) -> str:
        return (
            f"<Model {self.method}, trained on {len(self.training_images)} images, digest {self.digest[:8]}>"
        )
