"""ROC curves and their area."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Curves are averaged at these false positive rates, which crowd where the curve is steep.
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101) ** 2
# Pooled curves count log-odds between these edges.
SCORE_EDGES = np.linspace(-16, 16, 1025, dtype=np.float32)


class Roc(NamedTuple):
    """The exact area, the curve at `FALSE_POSITIVE_RATES`, and (class, bin) counts for pooling."""

    area: float
    true_positive_rates: NDArray[np.float64]
    histogram: NDArray[np.int64]


def roc(scores: NDArray[np.float32], truth: NDArray[np.bool_]) -> Roc:
    """The ROC curve of flat `scores`. Ties count half, and one class alone gives NaN."""
    negatives, positives = np.sort(scores[~truth]), np.sort(scores[truth])
    histogram = np.array(
        [
            np.diff(side.searchsorted(SCORE_EDGES), prepend=0, append=len(side))
            for side in (negatives, positives)
        ]
    )
    if not (len(negatives) and len(positives)):
        return Roc(np.nan, np.full(len(FALSE_POSITIVE_RATES), np.nan), histogram)
    beaten = (
        negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    ).mean() / 2
    allowed = (FALSE_POSITIVE_RATES * len(negatives)).astype(int)
    cuts = np.concatenate([[np.float32(-np.inf)], negatives])[len(negatives) - allowed]
    return Roc(
        float(beaten / len(negatives)), 1 - positives.searchsorted(cuts, "right") / len(positives), histogram
    )


def area_of_histogram(histogram: NDArray[np.int64]) -> float:
    """The area under the curve of (class, bin) counts."""
    if not histogram.any(axis=1).all():
        return np.nan
    negatives, positives = histogram / histogram.sum(axis=1, keepdims=True)
    return float(positives @ (negatives.cumsum() - negatives / 2))
