"""Forward selection of FABC's features, by the AUC of samples from held-out subjects."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fabc_dask.boosting.executor import Handle, SerialExecutor
from fabc_dask.boosting.shards import Samples, Shard, bin_samples
from fabc_dask.boosting.subsets import BINS, out_of_fold_margins
from fabc_dask.methods.classic.pooled import draw
from fabc_dask.methods.protocol import Method
from fabc_dask.scoring.roc import roc
from fabc_dask.tuning.images import LabelledImages, members
from fabc_dask.tuning.study import Call, Study, fingerprint


class Subsets:
    """Scores subsets of a method's features. Each is one task, which boosts all the folds."""

    def __init__(self, study: Study, images: LabelledImages, method: Method, fold_of: np.ndarray) -> None:
        self._study, self._images, self._method = study, images, method
        self._held_out, self._parameters = members(fold_of), dict(method.parameters)

    @cached_property
    def _binned(self) -> Handle:
        training = self._study.training(self._images, self._held_out, len(self._images))
        drawn = draw(training, self._method, self._parameters["samples"])
        return training.executor.submit(_bin_together, drawn)

    def assess(self, description: str, subsets: Mapping[str, Collection[str]]) -> pd.DataFrame:
        """The `auc` and `accuracy` of each subset, by its label."""
        chosen = list(subsets.values())

        def call(number: int) -> Call:
            features = sorted(map(self._method.feature_names.index, chosen[number]))
            return partial(_assess, features, self._held_out, self._parameters["rounds"]), self._binned

        def work(todo: list[int]) -> Any:
            _ = self._binned  # Sampling shows its own progress first.
            return self._study.run(description, todo, call)

        keys = [fingerprint("subset", sorted(names)) for names in chosen]
        return pd.DataFrame(self._study.resume(keys, work), list(subsets))

    def rank(self) -> tuple[pd.Series, pd.DataFrame]:
        """The figures of all the features, and for each its AUC alone and the AUC that is lost without it."""
        names = self._method.feature_names
        whole = self.assess("Boosting all features", {"all": names}).iloc[0]
        without = self.assess("Leaving features out", {name: set(names) - {name} for name in names})
        alone = self.assess("Boosting features alone", {name: [name] for name in names})
        return whole, pd.DataFrame(
            {"auc_alone": alone["auc"], "auc_lost_without": whole["auc"] - without["auc"]}
        )

    def select(self, steps: int) -> pd.DataFrame:
        """A row for each step: the feature that added most, and the figures with it."""
        names, chosen = self._method.feature_names, dict[str, Any]()
        for step in range(1, min(steps, len(names)) + 1):
            tried = self.assess(
                f"Selecting feature {step}", {name: [*chosen, name] for name in names if name not in chosen}
            )
            best = str(tried["auc"].idxmax())
            chosen[best] = {"step": step, "feature": best, **tried.loc[best]}
        return pd.DataFrame(chosen.values()).set_index("step")


def _bin_together(parts: Sequence[Samples]) -> Shard:
    return bin_samples(SerialExecutor(), parts, BINS).shards[0]


def _assess(
    features: list[int], held_out: Sequence[Collection[int]], rounds: int, shard: Shard
) -> dict[str, float]:
    margins, labels = out_of_fold_margins(shard, features, held_out, rounds), shard.labels
    return {"auc": roc(margins, labels).area, "accuracy": float(np.mean((margins > 0) == labels))}
