"""Likelihood ratio vesselness, after Sofka and Stewart 2006.

A reconstruction from the paper's abstract, since only an executable was released. The original marks
centrelines. This one is trained on whole vessels.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fabc_dask.features.profile import HALO, PROFILE_NAMES, vessel_profile
from fabc_dask.methods.classic.classifiers.histograms import Histograms, fit_histograms
from fabc_dask.methods.classic.inverted import inverted_green
from fabc_dask.methods.classic.pooled import MAX_SAMPLES, draw, most_accurate_threshold, start_folds
from fabc_dask.methods.protocol import Floats, Mask, Method, Parameters, Prepared, Training

# Positions in `PROFILE_NAMES`: the three strengths together, then each confidence given two measures.
GROUPS = ((0, 2, 4), (0, 4, 1), (2, 1, 3), (4, 1, 5))


class SofkaParameters(Parameters):
    samples: int = Field(2_000_000, ge=100, le=MAX_SAMPLES)


class Sofka(Method):
    name = "sofka"
    parameter_type = SofkaParameters
    parameters: SofkaParameters
    halo = HALO
    feature_names = PROFILE_NAMES

    def __init__(self, parameters: SofkaParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters = parameters
        if learned is not None:
            self._learned, self._histograms = dict(learned), Histograms(learned)
            given = parameters.threshold
            self.threshold = float(learned["threshold"]) if given is None else given

    def learned(self) -> dict[str, Any]:
        return self._learned

    def prepare(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> Prepared:
        return Prepared(1 - inverted_green(photograph, fov)[None])

    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        return vessel_profile(tile[0])

    def score(self, features: Floats) -> Floats:
        return self._histograms.log_odds(features.reshape(len(features), -1)).reshape(features.shape[1:])

    def fit(self, training: Training) -> list[Self]:
        folds = start_folds(training, draw(training, self, self.parameters.samples), _learn)
        return [type(self)(self.parameters, learned) for learned in training.executor.gather(folds)]


def _learn(values: Floats, labels: Mask) -> dict[str, Any]:
    learned = fit_histograms(values, labels, GROUPS)
    return {"threshold": most_accurate_threshold(Histograms(learned).log_odds(values.T), labels), **learned}
