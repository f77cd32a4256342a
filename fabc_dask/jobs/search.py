"""Find the best parameters of a method on a grid."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fabc_dask.errors import FabcError
from fabc_dask.methods.protocol import Method
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.search import Search
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.study import open_study
from fabc_dask.scoring.splits import holds_back_unnamed
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import Grid, MethodName, Name, Option, OutputFolder, Parameters, Seed, Store
from fabc_dask.store.folder import Folder
from fabc_dask.store.models import model_bytes
from fabc_dask.store.records import write_table
from fabc_dask.tuning.grid import expand_grid
from fabc_dask.tuning.search import hold_out, mean_figures
from fabc_dask.tuning.study import assess_images, fingerprint, fit_models, images_setting

HELD_OUT, IN_SAMPLE = PROTOCOLS = ("held-out", "in-sample")
CRITERIA = ("accuracy", "dice", "kappa", "mcc")
POINTS, MODEL, SUMMARY = FILES = ("points.csv", "model.json", "summary.json")
IN_SAMPLE_NOTE = "In-sample: the point was chosen on the images that score it, which flatters it."


@command(json=True)
def search(
    store: Store,
    *,
    method: MethodName,
    grid: Grid,
    out: OutputFolder,
    parameters: Parameters | None = None,
    protocol: Annotated[str, Option(choices=PROTOCOLS)] = HELD_OUT,
    criterion: Annotated[str, Option(choices=CRITERIA)] = "accuracy",
    split: Name | None = None,
    folds: int = 2,
    seed: Seed = 0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Search:
    """Find the point of a grid of parameters that scores best.

    The held-out protocol tunes on the store's training split, or on a random half of the subjects if it has
    none, and scores the winner on the other images. The in-sample protocol, that of Vostatek et al., tunes
    on all the images and reports their figures.

    Parameters
    ----------
    store : path or xarray.Dataset
        A store of labelled images.
    method : str
        The method to tune.
    grid : dict
        The values of a parameter to try, such as share=[0.1,0.12].
    out : path
        The folder for the table and the winning model. A rerun resumes there.
    parameters : dict, optional
        Set a parameter for every point of the grid.
    protocol : str
        Score the winner on held-out images, or on those that chose it.
    criterion : str
        The figure whose mean decides.
    split : str, optional
        Only the images of this split.
    folds : int
        Folds of the tuning images, for a method that learns.
    seed : int
        Shuffles the subjects.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    Search
        With `points`, best first, and the winning `model`.

    Examples
    --------
    >>> grid, native = {"share": [0.08, 0.12]}, {"fov_diameter": "native"}
    >>> found = fabc_dask.search("eyes.zarr", method="bankhead", grid=grid, parameters=native, out="search")
    >>> len(found.points)
    2
    """
    points = check_settings(
        method=method, grid=grid, parameters=parameters, protocol=protocol, criterion=criterion
    )
    images, folder = open_labelled(store, split), Folder.at(out)
    tuning, held_out = hold_out(images, seed) if protocol == HELD_OUT else (images, None)
    learns = any(point.learns for point in points)
    fold_of = tuning.folds(folds, seed) if learns else np.zeros(len(tuning), np.intp)
    settings = {
        "output": "search",
        "method": method,
        "grid": fingerprint([point.parameters.model_dump(mode="json") for point in points]),
        "protocol": protocol,
        "criterion": criterion,
        "folds": folds,
        "seed": seed,
        "images": images_setting([images]),
    }
    if held_out is not None and holds_back_unnamed(images.table["split"].tolist()):
        settings["held_out"] = images_setting([held_out])
    with open_study([images], cluster, folder, settings, FILES) as study:
        values = pd.DataFrame({name: [dict(point.parameters)[name] for point in points] for name in grid})
        table = values.join(mean_figures(study, tuning, points, fold_of))
        table = table.sort_values(criterion, ascending=False, kind="stable")
        [best] = fit_models(study, tuning, points[table.index[0]])
        model = tuning.model(best.fitted)  # Even one that learns nothing has been tuned to these images.
        test, notes = None, [*images.notes, *[IN_SAMPLE_NOTE] * (held_out is None)]
        if held_out is not None:
            held_out, seen = replace(held_out, notes=[]).for_scoring(model, include_training=False)
            left_out = {"unlabelled": images.unlabelled} | ({"trained_on": seen} if seen else {})
            assessments = assess_images(study, held_out, [model] * len(held_out))
            test = Evaluation.collect(held_out.index, assessments, left_out, held_out.notes)
        result = Search(table.reset_index(drop=True), model, test, notes)
        as_text = result.points.map(lambda value: str(list(value)) if isinstance(value, tuple) else value)
        as_text = as_text.astype({name: "string" for name in grid if as_text[name].dtype == object})
        write_table(folder, POINTS, as_text.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank")))
        folder.write(MODEL, model_bytes(model))
        folder.write(SUMMARY, result.to_json().encode())
    return result


def check_settings(
    *,
    method: str,
    grid: Mapping[str, Any],
    parameters: Mapping[str, Any] | None = None,
    protocol: str = HELD_OUT,
    criterion: str = "accuracy",
    **_: Any,
) -> list[Method]:
    """The points of the grid, if the settings that need no store are sound."""
    for name, value, choices in (("protocol", protocol, PROTOCOLS), ("criterion", criterion, CRITERIA)):
        if value not in choices:
            raise FabcError(f"{name} is {value!r}, but must be one of {', '.join(choices)}")
    return expand_grid(method, grid, parameters or {})
