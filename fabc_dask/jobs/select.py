"""Rank FABC's features, and choose some by forward selection."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from distributed import Future

from fabc_dask.boosting.executor import SerialExecutor
from fabc_dask.boosting.shards import Samples, Shard, bin_samples
from fabc_dask.boosting.subsets import BINS, out_of_fold_margins
from fabc_dask.errors import FabcError
from fabc_dask.methods.classic.pooled import draw
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method
from fabc_dask.report.feature_selection import FeatureSelection, feature_importance
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.labelled import ClusterTraining
from fabc_dask.runtime.selection import select_labelled
from fabc_dask.runtime.study import fit_models, open_study, subset
from fabc_dask.scoring.folds import assign_folds
from fabc_dask.scoring.roc import roc
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import Name, OutputFolder, Parameters, Seed, Store
from fabc_dask.store.folds import write_table
from fabc_dask.store.records import fingerprint

STEPS, IMPORTANCE = FILES = ("steps.csv", "importance.csv")
# Fewer than FABC trains on, since every subset is boosted once for each fold.
SAMPLES = 200_000


@command()
def select_features(
    store: Store,
    *,
    out: OutputFolder,
    steps: int = 10,
    folds: int = 4,
    seed: Seed = 0,
    split: Name | None = None,
    parameters: Parameters | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> FeatureSelection:
    """Rank FABC's features, and choose some by forward selection.

    Each step adds the feature that gives the best AUC on samples from held-out subjects.

    Parameters
    ----------
    store : path or xarray.Dataset
        A store of labelled images.
    out : path
        The folder for the tables. A rerun resumes there, also with more steps.
    steps : int
        How many features to choose.
    folds : int
        The number of folds.
    seed : int
        Shuffles the subjects and draws the samples.
    split : str, optional
        Use this split, or 'all'. By default, all but 'test'.
    parameters : dict, optional
        Set a parameter of FABC. Its `features` limit the candidates.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    FeatureSelection
        With the tables `steps` and `importance`.

    Examples
    --------
    >>> small = {"features": ["gabor", "intensity"], "rounds": 3, "fov_diameter": 112}
    >>> chosen = fabc_dask.select_features("eyes.zarr", out="selection", steps=1, folds=2, parameters=small)
    >>> len(chosen.steps)
    1
    """
    method = check_settings(steps=steps, seed=seed, parameters=parameters)
    selection = select_labelled(store, split)
    notes = selection.notes()
    if split is None and (is_test := (selection.table["split"] == "test").to_numpy()).any():
        notes.append(f"Left out as test images: {is_test.sum()}.")
        selection = subset(selection, np.flatnonzero(~is_test))
    fold_of = assign_folds(
        selection.table["subject"].tolist(), selection.table["digest"].tolist(), folds, seed
    )
    held_out = [np.flatnonzero(fold_of == fold).tolist() for fold in range(folds)]
    names, described = method.feature_names, method.parameters.model_dump(mode="json")
    settings = {**described, "folds": folds, "fold_seed": seed}
    with open_study(out, "select", settings, FILES, [selection], cluster) as study:

        @cache
        def binned() -> Future:
            training = ClusterTraining(study.client, selection, held_out, len(selection))
            return training.executor.submit(_bin_together, draw(training, method, described["samples"]))

        def assess(description: str, subsets: Mapping[str, Collection[str]]) -> pd.DataFrame:
            """Each subset is one task, which boosts all the folds."""
            keys = {label: fingerprint("subset", sorted(members)) for label, members in subsets.items()}
            calls = {
                key: (
                    partial(_assess, sorted(map(names.index, subsets[label])), held_out, described["rounds"]),
                    binned(),
                )
                for label, key in keys.items()
                if key not in study.records
            }
            for key, figures in study.run(description, calls):
                study.records[key] = figures
            return pd.DataFrame([study.records[key] for key in keys.values()], list(keys))

        [model] = fit_models(study, selection, method, [np.arange(len(selection))])
        whole = assess("Boosting all features", {"all": names}).iloc[0]
        without = assess("Leaving features out", {name: set(names) - {name} for name in names})
        importance = feature_importance(model).query("feature in @names")
        importance["auc_alone"] = assess("Boosting features alone", {name: [name] for name in names})["auc"]
        importance["auc_lost_without"] = whole["auc"] - without["auc"]
        chosen: dict[str, Any] = {}
        for step in range(1, min(steps, len(names)) + 1):
            tried = assess(
                f"Selecting feature {step}", {name: [*chosen, name] for name in names if name not in chosen}
            )
            best = str(tried["auc"].idxmax())
            chosen[best] = {"step": step, "feature": best, **tried.loc[best]}
        result = FeatureSelection(pd.DataFrame(chosen.values()).set_index("step"), importance, whole, notes)
        write_table(study.folder, STEPS, result.steps)
        write_table(study.folder, IMPORTANCE, importance)
    return result


def check_settings(
    *, steps: int = 1, seed: int = 0, parameters: Mapping[str, Any] | None = None, **_: Any
) -> Method:
    """The method to sample with, if the settings that need no store are sound."""
    if steps < 1:
        raise FabcError(f"steps must be at least 1, not {steps}")
    method = make_method("fabc", {"samples": SAMPLES, "seed": seed, **(parameters or {})})
    if len(method.feature_names) < 2:
        raise FabcError("selection needs at least 2 features to choose from")
    return method


def _bin_together(parts: Sequence[Samples]) -> Shard:
    return bin_samples(SerialExecutor(), parts, BINS).shards[0]


def _assess(
    features: list[int], held_out: Sequence[Collection[int]], rounds: int, shard: Shard
) -> dict[str, float]:
    margins, labels = out_of_fold_margins(shard, features, held_out, rounds), shard.labels
    return {"auc": roc(margins, labels).area, "accuracy": float(np.mean((margins > 0) == labels))}
