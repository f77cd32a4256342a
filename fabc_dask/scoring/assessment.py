"""Everything that is measured on one labelled image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.scoring.overlap import Confusion, Mask, compare_masks
from fabc_dask.scoring.roc import roc

FIGURES = (
    "auc",
    "dice",
    "accuracy",
    "sensitivity",
    "specificity",
    "kappa",
    "mcc",
    "cldice",
    "accuracy_frame",
)
# Each is named after the label that it needs.
ANATOMY_FIGURES = {"artery_vein_accuracy": "artery_vein", "disc_dice": "disc"}


class Assessment(NamedTuple):
    """Plain numbers and lists, so that it can be kept as JSON."""

    figures: dict[str, float]
    second_observer: dict[str, float] | None
    confusion: Sequence[int]
    true_positive_rates: list[float]
    score_histogram: list[list[int]]


def assess(score: NDArray[np.float32], mask: Mask, fov: Mask, truth: Mask, second: Mask | None) -> Assessment:
    """Score a segmentation, and the second observer if there is one, against the first observer."""
    curve = roc(score[fov], truth[fov])
    return Assessment(
        {"auc": curve.area, **compare_masks(mask, truth, fov)},
        None if second is None else compare_masks(second, truth, fov),
        list(Confusion.between(mask, truth, fov)),
        curve.true_positive_rates.tolist(),
        curve.histogram.tolist(),
    )
