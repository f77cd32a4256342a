"""Multi-scale line detection (Nguyen et al. 2013)."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fabc_dask.features.lines import line_responses
from fabc_dask.methods.classic.inverted import FilterBankMethod, inverted_green, moments
from fabc_dask.methods.classic.pooled import MAX_SAMPLES, draw, most_accurate_threshold, start_folds
from fabc_dask.methods.protocol import Floats, Mask, Parameters, Prepared, Training
from fabc_dask.methods.tiles import mirror

# The responses' moments come from at least this many rows, evenly spread.
ROWS_FOR_MOMENTS = 128
# A logistic fit to DRIVE's training images, which turns the response into rough log-odds.
EVEN_ODDS, LOG_ODDS_PER_UNIT = 0.93, 3.1


class NguyenParameters(Parameters):
    """`threshold` is τ, in units of the response. Without it, training finds the most accurate."""

    window: int = Field(15, ge=3, le=301)
    # Between the lines' lengths. "4 lines" is whatever step spreads four lengths from 1 to the window.
    step: Annotated[int, Field(ge=1)] | Annotated[str, Field(pattern=r"^([2-9]|[1-9]\d) lines$")] = 2
    samples: int = Field(1_000_000, ge=100, le=MAX_SAMPLES)


class Nguyen(FilterBankMethod):
    name = "nguyen"
    parameter_type = NguyenParameters
    parameters: NguyenParameters
    feature_names = ("line_response",)

    def __init__(self, parameters: NguyenParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters, self.learns = parameters, parameters.threshold is None
        # A centred window or line has an odd size, so an even one grows by a pixel.
        self.window = parameters.window | 1
        self.halo = self.window // 2
        if isinstance(parameters.step, str):
            lengths = np.linspace(1, self.window, int(parameters.step.split()[0])).astype(int)
        else:
            lengths = np.arange(1, self.window + 1, parameters.step)
        self.lengths = np.unique(lengths | 1).tolist()
        if parameters.threshold is not None:
            self.threshold = parameters.threshold
        elif learned is not None:
            self.threshold = float(learned["threshold"])

    def learned(self) -> dict[str, Any]:
        return {"threshold": self.threshold} if self.learns else {}

    @classmethod
    def prepare_each(
        cls, methods: Sequence[Self], photograph: NDArray[np.uint8], fov: Mask
    ) -> Iterator[Prepared]:
        """The constants are an offset, and the weights of the plane and of each R_L, in the response."""
        plane = inverted_green(photograph, fov)
        every = max(1, int(fov.any(axis=1).sum()) // ROWS_FOR_MOMENTS)

        @cache
        def moments_by_length(window: int) -> dict[int, tuple[float, float]]:
            lengths, margin = range(1, window + 1, 2), (window // 2, window // 2)
            each = np.eye(len(lengths), dtype=np.float32)
            rows = line_responses(mirror(plane[None], margin, margin)[0], window, lengths, each, every)
            return {length: moments(rows[length // 2], fov[::every]) for length in lengths}

        of_plane = moments(plane, fov)
        for method in methods:
            of_lines = moments_by_length(method.window)
            means, deviations = np.array([of_plane, *(of_lines[length] for length in method.lengths)]).T
            weights = 1 / (deviations * len(deviations))
            yield Prepared(plane[None], (-float(weights @ means), *weights.tolist()))

    def features(self, tile: Floats, constants: tuple[float, ...]) -> Floats:
        """The mean of the standardised plane and line responses."""
        offset, of_plane, *of_lines = constants
        response = line_responses(tile[0], self.window, self.lengths, np.array([of_lines], np.float32))
        response += tile[:, self.halo : -self.halo, self.halo : -self.halo] * of_plane + offset
        return response

    def score(self, features: Floats) -> Floats:
        return (features[0] - EVEN_ODDS) * LOG_ODDS_PER_UNIT

    def finish(self, score: Floats, fov: Mask) -> Mask:
        return (score > (self.threshold - EVEN_ODDS) * LOG_ODDS_PER_UNIT) & fov

    def fit(self, training: Training) -> list[Self]:
        if not self.learns:
            return [self] * len(training.held_out)
        folds = start_folds(training, draw(training, self, self.parameters.samples), _learn)
        return [type(self)(self.parameters, learned) for learned in training.executor.gather(folds)]


def _learn(values: Floats, labels: Mask) -> dict[str, Any]:
    return {"threshold": most_accurate_threshold(values[:, 0], labels)}
