"""FABC: 41 features and discrete AdaBoost (Lupaşcu, Tegolo and Trucco 2010)."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from fabc_dask.boosting.adaboost import MAX_SAMPLES, fit_adaboost, most_accurate_thresholds
from fabc_dask.boosting.shards import bin_samples, shard_bytes
from fabc_dask.boosting.stumps import Stumps
from fabc_dask.features.names import FEATURE_NAMES
from fabc_dask.features.stack import HALO, feature_stack, frangi_constant
from fabc_dask.imaging.border import extend_border
from fabc_dask.imaging.contrast import standardise
from fabc_dask.methods.protocol import Floats, Mask, Method, Parameters, Prepared, Training
from fabc_dask.methods.sampling import InProportion

RIM_PIXELS = 5
# AdaBoost's margin estimates half the log-odds.
LOG_ODDS_PER_VOTE = 2


class FabcParameters(Parameters):
    rounds: int = Field(100, ge=1, le=100_000)
    samples: int = Field(789_914, ge=100, le=MAX_SAMPLES)
    standardise: bool = True
    # Train on these alone. Without them, on all 41.
    features: tuple[str, ...] | None = Field(None, min_length=1)

    @field_validator("features")
    @classmethod
    def _in_stack_order(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if unknown := [name for name in names or () if name not in FEATURE_NAMES]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(FEATURE_NAMES)}")
        return names and tuple(name for name in FEATURE_NAMES if name in names)


class Fabc(Method):
    name = "fabc"
    parameter_type = FabcParameters
    leave_one_out: ClassVar[Mapping[str, Any]] = {"samples": 864_697, "threshold": 0}
    parameters: FabcParameters
    halo = HALO

    def __init__(self, parameters: FabcParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters, self.feature_names = parameters, parameters.features or FEATURE_NAMES
        if learned is None:
            return
        names, cuts, votes = zip(*learned["stumps"], strict=True)
        # Features that no stump asks for are never computed.
        self.feature_names = tuple(name for name in FEATURE_NAMES if name in names)
        positions = np.array([self.feature_names.index(name) for name in names])
        self.stumps = Stumps(positions, np.array(cuts, np.float32), np.array(votes, np.float64))
        self.threshold = float(learned["threshold"])

    def learned(self) -> dict[str, Any]:
        return self._describe(self.stumps, self.threshold)

    def _describe(self, stumps: Stumps, threshold: float) -> dict[str, Any]:
        columns = zip(stumps.features, stumps.cuts.tolist(), stumps.votes.tolist(), strict=True)
        return {
            "threshold": threshold,
            "stumps": [[self.feature_names[f], cut, vote] for f, cut, vote in columns],
        }

    def prepare(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> Prepared:
        green = extend_border(photograph[..., 1].astype(np.float32) / 255, fov, RIM_PIXELS)
        if self.parameters.standardise:
            green = standardise(green, fov)
        needs_c = "frangi_vesselness" in self.feature_names
        return Prepared(green[None], (frangi_constant(green) if needs_c else 0,))

    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        return feature_stack(tile[0], constants[0], self.feature_names)

    def score(self, features: Floats) -> Floats:
        margin = self.stumps.margin(features.reshape(len(features), -1))
        return margin.reshape(features.shape[1:]) * np.float32(LOG_ODDS_PER_VOTE)

    def fit(self, training: Training) -> list[Self]:
        parameters, held_out = self.parameters, training.held_out
        count = parameters.samples * training.image_count // training.images_per_fold
        features = len(self.feature_names)
        training.executor.expect(shared=4 * count * features + shard_bytes(count, features, len(held_out)))
        drawn = training.sample(self, InProportion(parameters.samples, training.images_per_fold))
        samples = bin_samples(training.executor, drawn, folds=len(held_out))
        del drawn  # Lets the workers drop the unbinned values.
        with training.progress("Boosting", parameters.rounds * len(held_out)) as advance:
            models = fit_adaboost(samples, held_out, rounds=parameters.rounds, on_round=advance)
        if parameters.threshold is None:
            thresholds = [
                LOG_ODDS_PER_VOTE * best for best in most_accurate_thresholds(samples, models, held_out)
            ]
        else:
            thresholds = [parameters.threshold] * len(models)
        return [
            type(self)(parameters, learned)
            for learned in map(self._describe, models, thresholds, strict=True)
        ]
