"""The cascade: boosted trees in stages, each of which sees the map that the one before has drawn.

The first stage discards plain background. Each patch stage looks again at what is left, through a small
neural network on a patch that lies along the local vessel, and votes on the pixels around. The last ranks
and calibrates every pixel.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fabc_dask.boosting.logistic import MAX_SAMPLES
from fabc_dask.features.shape import SHAPE_NAMES
from fabc_dask.methods.cascade.planes import (
    FIRST_FEATURES,
    LAST_HALO,
    LAST_PLANES,
    LAST_SIGMAS,
    PATCH_INPUTS,
    last_features,
)
from fabc_dask.methods.cascade.stages import Stage, run_stages
from fabc_dask.methods.protocol import Floats, Mask, Method, Parameters, Prepared, Training


class CascadeParameters(Parameters):
    # The working diameter is half the photograph's own, as few cameras resolve more, but between these two.
    smallest_diameter: float = Field(540, ge=32, le=2000)
    fov_diameter: float = Field(820, ge=32, le=2000)
    patch_stages: int = Field(3, ge=0, le=8)
    # The width of each patch stage's network.
    filters: int = Field(80, ge=2, le=256)
    epochs: float = Field(14, gt=0, le=1000)
    trees: int = Field(16, ge=1, le=5000)
    dense_trees: int = Field(28, ge=1, le=5000)
    # Each stage draws this many samples, from about this many variations of the photographs in all.
    samples: int = Field(1_500_000, ge=1000, le=MAX_SAMPLES // 2)
    views: int = Field(344, ge=1)
    varied_share: float = Field(0.6, ge=0, le=1)

    def working_diameter(self, diameter: float) -> float:
        return min(max(diameter / 2, self.smallest_diameter), self.fov_diameter)


class Cascade(Method):
    name = "cascade"
    parameter_type = CascadeParameters
    parameters: CascadeParameters
    halo = LAST_HALO
    feature_names = (*LAST_PLANES, *(f"map_{name}_{sigma}" for sigma in LAST_SIGMAS for name in SHAPE_NAMES))

    def __init__(self, parameters: CascadeParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters = parameters
        if learned is None:
            return
        inputs = (FIRST_FEATURES, *(PATCH_INPUTS,) * parameters.patch_stages, len(self.feature_names))
        self.stages = [Stage.restore(*pair) for pair in zip(learned["stages"], inputs, strict=True)]
        if [stage.network is not None for stage in self.stages] != [size == PATCH_INPUTS for size in inputs]:
            raise ValueError("networks belong to the patch stages")
        self.threshold = float(learned["threshold"])

    def learned(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "stages": [stage.describe() for stage in self.stages]}

    def prepare(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> Prepared:
        # Together the earlier stages reach so far that tiles would be mostly halo, and the scale is bounded.
        return Prepared(run_stages(self.stages[:-1], photograph, fov, own_diameter).last_planes())

    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        return last_features(tile)

    def score(self, features: Floats) -> Floats:
        log_odds = features[LAST_PLANES.index("log_odds")].copy()
        self.stages[-1].trees.add_to(
            log_odds.ravel(), np.ascontiguousarray(features).reshape(len(features), -1)
        )
        return log_odds

    def fit(self, training: Training) -> Iterator[Self]:
        """A stage's features depend on the stages before it, so folds share nothing but the cluster."""
        from fabc_dask.methods.cascade.training import best_threshold, fit_stages

        def fit_fold(fold: Training) -> Any:
            fitted = type(self)(self.parameters)
            fitted.stages = fit_stages(fold, self.parameters)
            fitted.threshold = self.parameters.threshold or 0.0
            if self.parameters.threshold is None:
                fitted.threshold = best_threshold(fold, fitted)
            return fitted

        return training.by_fold(fit_fold)
