"""Compare methods on data sets, in tables and one HTML page."""

import os
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import pandas as pd
import xarray as xr

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method
from fabc_dask.report.comparison import Comparison
from fabc_dask.report.comparison_page import comparison_page
from fabc_dask.report.error_picture import error_picture
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.study import open_study
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import (
    AnyModels,
    MethodNames,
    NamedStores,
    OutputFolder,
    ParametersByMethod,
    Seed,
    Splits,
)
from fabc_dask.store.folder import Folder, absolute
from fabc_dask.store.models import load_model
from fabc_dask.store.records import write_table
from fabc_dask.tuning.comparison import SECOND_OBSERVER, DataSet, draw_errors, plan_trials, run_trials
from fabc_dask.tuning.study import fingerprint, images_setting

# Vostatek et al. ran one fixed model of Sofka's method, the cascade is slow to train, and unet is
# most often used as it is shipped.
DEFAULT_METHODS, DEFAULT_MODELS = ("fabc", "soares", "bankhead", "nguyen"), ("unet", "cascade", "sofka")
PAGE, TABLES = "report.html", ("summary", "subsets", "paired", "transfer", "scores")
FILES = (PAGE, *(f"{table}.csv" for table in TABLES))
MAX_REPEATS = 1000


@command(says=lambda result, given: f"{result}\nThe report is at {os.path.join(given['out'], PAGE)}")
def compare(
    stores: NamedStores,
    *,
    out: OutputFolder,
    methods: MethodNames = (),
    models: AnyModels = (),
    parameters: ParametersByMethod | None = None,
    splits: Splits | None = None,
    repeats: int = 1,
    seed: Seed = 0,
    transfer: bool = True,
    published: Mapping[str, Mapping[str, float]] | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Comparison:
    """Train methods on each data set, and score them and finished models on its test images.

    No model is scored on a subject that it trained on. With neither methods nor models, all seven take part.

    Parameters
    ----------
    stores : path, list of paths, or dict of xarray.Dataset
        The data sets, each named after its store, as DRIVE for DRIVE.zarr.
    out : path
        The folder for the tables and report.html. A rerun resumes there.
    methods : list of str
        A method to train on each data set.
    models : list of str, path or Model
        A file or shipped model to score as it is.
    parameters : dict by method, and within that optionally by data set
        Set a parameter of a method, on all data sets or on one, such as soares.HRF.scales=[5,14].
    splits : dict by data set
        Split a data set: fixed, halves, or a number of random training images.
    repeats : int
        How often to draw the random splits.
    seed : int
        Shuffles the subjects.
    transfer : bool
        Also test on the sets that a method did not train on.
    published : dict by method, and within that by data set
        Accuracies to show beside the measured ones.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    Comparison
        With the tables `summary`, `subsets`, `paired`, `transfer` and `scores`.

    Examples
    --------
    >>> comparison = fabc_dask.compare("eyes.zarr", out="comparison", models=["nguyen"])
    >>> sorted(set(comparison.scores["method"]))
    ['nguyen', 'second observer']
    """
    named = _name_stores(stores)
    unfitted = check_settings(
        stores=named,
        methods=methods,
        models=models,
        parameters=parameters,
        splits=splits,
        repeats=repeats,
        published=published,
    )
    given = _name_models(models if methods or models else DEFAULT_MODELS, taken=[*unfitted, SECOND_OBSERVER])
    kinds, folder = {name: _by_set(splits, named).get(name) for name in named}, Folder.at(out)
    sets = [DataSet(name, open_labelled(named[name], None), kinds[name], repeats, seed) for name in named]
    images = [each.images for each in sets]
    every = [each.parameters for by_set in unfitted.values() for each in by_set.values()]
    settings = {
        "output": "compare",
        "methods": list(unfitted),
        "parameters": fingerprint([each.model_dump(mode="json") for each in every]),
        "models": {name: model.digest for name, model in given.items()},
        "splits": kinds,
        "repeats": repeats,
        "seed": seed,
        "transfer": transfer,
        "images": images_setting(images),
    }
    with open_study(images, cluster, folder, settings, FILES) as study:
        trials, notes = plan_trials(study, sets, unfitted, given, transfer=transfer)
        comparison = Comparison(*run_trials(study, trials), _published(published, named), notes)
        pictures = draw_errors(study, [trials[row] for row in comparison.extremes.index], error_picture)
        for table in TABLES:
            write_table(folder, f"{table}.csv", getattr(comparison, table).pipe(_indexed))
        described = {each.name: each.describe() for each in sets}
        chosen = {
            name: {
                home: each.parameters.model_dump(mode="json", exclude_defaults=True)
                for home, each in by_set.items()
            }
            for name, by_set in unfitted.items()
        }
        folder.write(PAGE, comparison_page(comparison, pictures, described, chosen).encode())
    return comparison


def check_settings(
    *,
    stores: Any,
    methods: Sequence[str] = (),
    models: Sequence[Any] = (),
    parameters: Mapping[str, Any] | None = None,
    splits: Mapping[str, Any] | None = None,
    repeats: int = 1,
    published: Mapping[str, Any] | None = None,
    **_: Any,
) -> dict[str, dict[str, Method]]:
    """Each method as it is set for each data set, if the settings that need no store are sound."""
    names, parameters = _name_stores(stores), parameters or {}
    if isinstance(methods, str) or isinstance(models, str | os.PathLike):
        raise FabcError("methods and models must be lists")
    methods = methods if methods or models else DEFAULT_METHODS
    if not 1 <= repeats <= MAX_REPEATS:
        raise FabcError(f"repeats is {repeats}, but must be from 1 to {MAX_REPEATS}")
    if strays := set(parameters) - set(methods):
        raise FabcError(f"there are parameters for {min(strays)!r}, which is not among the methods to train")
    _by_set(splits, names)
    _published(published, names)
    unfitted = {}
    for method in methods:
        if not isinstance(own := parameters.get(method, {}), Mapping):
            raise FabcError(f"the parameters of {method} are {own!r}, but must be a table")
        by_set = _by_set({key: value for key, value in own.items() if isinstance(value, Mapping)}, names)
        shared = {key: value for key, value in own.items() if not isinstance(value, Mapping)}
        unfitted[method] = {name: make_method(method, {**shared, **by_set.get(name, {})}) for name in names}
    return unfitted


def _name_stores(stores: Any) -> dict[str, Any]:
    if isinstance(stores, Mapping) and not isinstance(stores, xr.Dataset):
        return dict(stores)
    named: dict[str, Any] = {}
    for store in [stores] if isinstance(stores, str | os.PathLike | xr.Dataset) else stores:
        name = (
            f"set {len(named) + 1}"
            if isinstance(store, xr.Dataset)
            else PurePath(absolute(store)).name.removesuffix(".zarr")
        )
        if name in named:
            raise FabcError(f"two stores are named {name}: {named[name]} and {store}")
        named[name] = store
    if not named:
        raise FabcError("no store was given")
    return named


def _by_set(values: Mapping[str, Any] | None, names: Mapping[str, Any]) -> dict[str, Any]:
    """`values` under the data sets' own spelling of their names."""
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    for key in values or {}:
        if key not in names and key.casefold() not in spellings:
            raise FabcError(f"{key!r} is not one of the data sets ({', '.join(names)})")
    return {spellings.get(key) or spellings[key.casefold()]: value for key, value in (values or {}).items()}


def _published(published: Mapping[str, Any] | None, names: Mapping[str, Any]) -> pd.DataFrame:
    for method, row in (published or {}).items():
        if not isinstance(row, Mapping) or not all(
            isinstance(value, float) and 0 <= value <= 1 for value in row.values()
        ):
            raise FabcError(f"published.{method} is {row!r}, but must give data sets accuracies from 0 to 1")
    return pd.DataFrame({method: _by_set(row, names) for method, row in (published or {}).items()}).T


def _name_models(models: Sequence[Any], taken: Sequence[str]) -> dict[str, Model]:
    named: dict[str, Model] = {}
    for model in models:
        name = model.method if isinstance(model, Model) else os.fspath(model)
        if (stem := PurePath(name).stem) != "model":  # Every search calls its winner that.
            name = stem
        label, number = name, 1
        while label in taken or label in named:
            label, number = f"{name} (model{f' {number}' if number > 1 else ''})", number + 1
        named[label] = load_model(model)
    return named


def _indexed(table: pd.DataFrame) -> pd.DataFrame:
    """With an index that is worth writing."""
    return table if table.index.names[0] else table.set_index(table.columns[0])
