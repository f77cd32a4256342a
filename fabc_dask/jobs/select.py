"""Rank FABC's features, and choose some by forward selection."""

from collections.abc import Mapping
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method
from fabc_dask.report.feature_selection import FeatureSelection, feature_importance
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.study import open_study
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import Name, OutputFolder, Parameters, Seed, Store
from fabc_dask.store.folder import Folder
from fabc_dask.store.records import write_table
from fabc_dask.tuning.selection import Subsets
from fabc_dask.tuning.study import fit_models, images_setting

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
        Use this split, or 'all'. By default, images whose split is 'training' or empty.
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
    images, folder = open_labelled(store, split).for_training(split), Folder.at(out)
    fold_of = images.folds(folds, seed)
    settings = {
        "output": "select",
        **method.parameters.model_dump(mode="json"),
        "folds": folds,
        "fold_seed": seed,
        "images": images_setting([images]),
    }
    with open_study([images], cluster, folder, settings, FILES) as study:
        [model] = fit_models(study, images, method)
        subsets = Subsets(study, images, method, fold_of)
        whole, ranks = subsets.rank()
        importance = feature_importance(model).join(ranks, how="inner").rename_axis("feature")
        result = FeatureSelection(subsets.select(steps), importance, whole, images.notes)
        write_table(folder, STEPS, result.steps)
        write_table(folder, IMPORTANCE, importance)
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
