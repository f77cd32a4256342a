"""Agreement between two masks. A figure that is undefined, such as sensitivity with no vessel, is NaN."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.vessel_types import ARTERY, VEIN

Mask = NDArray[np.bool_]


class Confusion(NamedTuple):
    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int

    @classmethod
    def between(cls, predicted: Mask, truth: Mask, fov: Mask) -> Confusion:
        inside, found, real, both = (
            int(np.count_nonzero(mask))
            for mask in (fov, predicted & fov, truth & fov, predicted & truth & fov)
        )
        return cls(both, found - both, real - both, inside - found - real + both)

    def figures(self) -> dict[str, float]:
        tp, fp, fn, tn = self
        return {
            "dice": _ratio(2 * tp, 2 * tp + fp + fn),
            "accuracy": _ratio(tp + tn, sum(self)),
            "sensitivity": _ratio(tp, tp + fn),
            "specificity": _ratio(tn, tn + fp),
            "kappa": _ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "mcc": _ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        }


def compare_masks(predicted: Mask, truth: Mask, fov: Mask) -> dict[str, float]:
    """Every figure of overlap. All are inside the field of view, but for `accuracy_frame`."""
    return Confusion.between(predicted, truth, fov).figures() | {
        "cldice": centreline_dice(predicted & fov, truth & fov),
        "accuracy_frame": float(np.count_nonzero(predicted == truth) / truth.size),
    }


def centreline_dice(predicted: Mask, truth: Mask) -> float:
    """clDice: the harmonic mean of the shares of each mask's skeleton that lie inside the other mask."""
    from skimage.morphology import skeletonize

    if not (predicted.any() and truth.any()):
        return 0.0 if predicted.any() or truth.any() else math.nan
    precision, recall = truth[skeletonize(predicted)].mean(), predicted[skeletonize(truth)].mean()
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def type_accuracy(found: NDArray[np.uint8] | None, truth: NDArray[np.uint8]) -> float:
    """The share typed rightly, of the pixels that are found as vessel and labelled as artery or vein.

    One that is found as a crossing is wrong, and so is an empty answer.
    """
    if found is None:
        return 0.0
    judged = (found > 0) & ((truth == ARTERY) | (truth == VEIN))
    return float(np.mean(found[judged] == truth[judged])) if judged.any() else 0.0


def dice(found: Mask | None, truth: Mask) -> float:
    """Over the whole frame. An empty answer is wrong."""
    return 0.0 if found is None else _ratio(2 * int((found & truth).sum()), int(found.sum() + truth.sum()))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan
