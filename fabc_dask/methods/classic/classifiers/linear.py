"""The linear classifier of least squared error."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fabc_dask.methods.protocol import Floats, Mask

# The fit estimates 2p - 1, which near 0 is half the log-odds.
LOG_ODDS_PER_UNIT = 2


def fit_least_squares(values: Floats, labels: Mask) -> dict[str, Any]:
    """Regress 1 for vessels and -1 for the background on the features."""
    design = np.column_stack([np.ones(len(values)), values])
    bias, *weights = np.linalg.lstsq(design, np.where(labels, 1.0, -1.0))[0].tolist()
    return {"bias": bias, "weights": weights}


class Linear:
    def __init__(self, learned: Mapping[str, Any]) -> None:
        self._bias, self._weights = np.float32(learned["bias"]), np.array(learned["weights"], np.float32)

    def log_odds(self, columns: Floats) -> Floats:
        """Of each sample of (feature, sample) `columns`."""
        return (self._weights @ columns + self._bias) * np.float32(LOG_ODDS_PER_UNIT)
