"""What each of FABC's features is worth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fabc_dask.errors import FabcError
from fabc_dask.features.names import FEATURE_NAMES
from fabc_dask.methods.fabc import Fabc
from fabc_dask.methods.model import Model
from fabc_dask.store.folder import Location
from fabc_dask.store.models import load_model

FEATURES_SHOWN = 15


def feature_importance(model: Location | Model = "fabc") -> pd.DataFrame:
    """For each of the 41 features, its stumps in a FABC model and their share of the vote, largest first.

    Parameters
    ----------
    model : str, path or Model
        A model of the method `fabc`. By default, the shipped one.

    Examples
    --------
    >>> list(fabc_dask.feature_importance())
    ['stumps', 'vote_share']
    """
    fitted = load_model(model).fitted
    if not isinstance(fitted, Fabc):
        raise FabcError(f"importance is defined for a model of fabc, not of {fitted.name}")
    votes = pd.Series(np.abs(fitted.stumps.votes)).groupby(
        np.array(fitted.feature_names)[fitted.stumps.features]
    )
    table = pd.DataFrame({"stumps": votes.size(), "vote_share": votes.sum() / votes.sum().sum()})
    table = table.reindex(pd.Index(FEATURE_NAMES, name="feature"), fill_value=0)
    return table.sort_values("vote_share", ascending=False, kind="stable")


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    """Cross-validated figures of the training samples.

    `steps` has the feature that each step added, and the figures with all features so far. `importance` has
    each feature's stumps and share of the vote in a model of them all, its AUC alone, and the AUC that is
    lost without it. `all_features` has the figures to compare with.
    """

    steps: pd.DataFrame
    importance: pd.DataFrame
    all_features: pd.Series
    notes: list[str]

    @property
    def features(self) -> list[str]:
        """In the order in which they were chosen."""
        return list(self.steps["feature"])

    def __repr__(self) -> str:
        steps, importance = (
            table.to_string(float_format="{:.4f}".format)
            for table in (self.steps, self.importance.head(FEATURES_SHOWN))
        )
        whole = ", ".join(f"{name} {value:.4f}" for name, value in self.all_features.items())
        return "\n".join(
            [importance, "", steps, f"All {len(self.importance)} features: {whole}", *self.notes]
        )
