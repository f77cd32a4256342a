"""Find the best parameters of a method on a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model, TrainingImage
from fabc_dask.methods.protocol import Method
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.search import Search
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.executor import send
from fabc_dask.runtime.labelled import ClusterTraining, assess_images
from fabc_dask.runtime.progress import progress
from fabc_dask.runtime.selection import Selection, on_image, select_labelled
from fabc_dask.runtime.study import Study, fit_models, image_key, open_study, subject_numbers, subset
from fabc_dask.scoring.assessment import Assessment
from fabc_dask.scoring.folds import assign_folds
from fabc_dask.scoring.splits import make_splits
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import Grid, MethodName, Name, Option, OutputFolder, Parameters, Seed, Store
from fabc_dask.store.dataset import LabelledImage
from fabc_dask.store.folds import write_table
from fabc_dask.store.models import model_bytes
from fabc_dask.store.records import fingerprint
from fabc_dask.tuning.grid import expand_grid
from fabc_dask.tuning.sharing import fit_each
from fabc_dask.tuning.sweep import FIGURES, Family, families, grouped, sweep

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
    tuning = selection = select_labelled(store, split)
    held_out, notes = None, selection.notes()
    if protocol == HELD_OUT:
        try:
            parts = make_splits(None, selection.table["split"].tolist(), subject_numbers(selection), 1, seed)[
                0
            ]
        except FabcError as error:
            raise FabcError(f"cannot hold images out: {error}") from None
        tuning, held_out = subset(selection, parts.training), subset(selection, parts.test)
    else:
        notes.append(IN_SAMPLE_NOTE)
    fold_of = np.zeros(len(tuning), np.intp)
    if any(point.learns for point in points):
        fold_of = assign_folds(tuning.table["subject"].tolist(), tuning.table["digest"].tolist(), folds, seed)

    described = [point.parameters.model_dump(mode="json") for point in points]
    settings = {
        "method": method,
        "grid": fingerprint(described),
        "protocol": protocol,
        "criterion": criterion,
    }
    with open_study(
        out, "search", {**settings, "folds": folds, "seed": seed}, FILES, [selection], cluster
    ) as study:
        figures = pd.DataFrame(_mean_figures(study, tuning, points, fold_of), columns=FIGURES)
        values = {name: [dict(point.parameters)[name] for point in points] for name in grid}
        table = pd.DataFrame(values).join(figures).sort_values(criterion, ascending=False, kind="stable")
        [fitted] = fit_models(study, tuning, points[table.index[0]], [np.arange(len(tuning))])
        # Even a method that learns nothing has now been tuned to these images.
        seen = tuple(TrainingImage(str(name), digest) for name, digest in tuning.table["digest"].items())
        model = Model(fitted.fitted, seen)
        test = None if held_out is None else _evaluate(study, held_out, model)
        result = Search(table.reset_index(drop=True), model, test, notes)
        as_text = result.points.map(lambda value: str(list(value)) if isinstance(value, tuple) else value)
        as_text = as_text.astype({name: "string" for name in grid if as_text[name].dtype == object})
        write_table(study.folder, POINTS, as_text.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank")))
        study.folder.write(MODEL, model_bytes(model))
        study.folder.write(SUMMARY, result.to_json().encode())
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


def _mean_figures(
    study: Study, tuning: Selection, points: Sequence[Method], fold_of: np.ndarray
) -> np.ndarray:
    """(point, figure). One task scores all the points on one image."""
    keys = [fingerprint("sweep", image_key(tuning, i)) for i in range(len(tuning))]
    if unscored := [i for i, key in enumerate(keys) if key not in study.records]:
        by_fold = _fit_families(study, tuning, families(points), fold_of)
        sent = cache(lambda fold: send(study.client, by_fold[fold]))
        calls = {keys[i]: (on_image(_sweep, tuning, i), sent(fold_of[i])) for i in unscored}
        for key, figures in study.run("Searching", calls):
            study.records[key] = figures
    total, count = np.zeros((2, len(points), len(FIGURES)))
    for figures in map(study.records.__getitem__, keys):
        total += np.nan_to_num(figures)
        count += ~np.isnan(figures)
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)


def _sweep(image: LabelledImage, fitted: Sequence[Family]) -> np.ndarray:
    return sweep(fitted, image.photograph, image.fov, np.asarray(image.labels[0]))


def _fit_families(
    study: Study, tuning: Selection, unfitted: Sequence[Family], fold_of: np.ndarray
) -> list[list[Family]]:
    """For each fold, the families, fitted without that fold's images."""
    held_out = [np.flatnonzero(fold_of == fold).tolist() for fold in range(fold_of.max() + 1)]

    def key(method: Method) -> str:
        return fingerprint("folds", method.parameters.model_dump(mode="json"))

    todo = [
        family.method
        for family in unfitted
        if family.method.learns and key(family.method) not in study.records
    ]
    training = ClusterTraining(study.client, tuning, held_out, round(len(tuning) * (1 - 1 / len(held_out))))
    with progress("Fitting", len(todo)) as advance:
        for alike in grouped(todo, lambda method: (method.parameters.fov_diameter, method.parameters.seed)):
            for method, fitted in zip(alike, fit_each(alike, training), strict=True):
                study.records[key(method)] = [fold.learned() for fold in fitted]
                advance(1)

    def fitted_folds(family: Family) -> list[Family]:
        if not (method := family.method).learns:
            return [family] * len(held_out)
        return [
            family._replace(method=type(method)(method.parameters, each))
            for each in study.records[key(method)]
        ]

    return [list(fold) for fold in zip(*map(fitted_folds, unfitted), strict=True)]


def _evaluate(study: Study, test: Selection, model: Model) -> Evaluation:
    keys = [fingerprint("test", model.digest, image_key(test, i)) for i in range(len(test))]
    if unscored := {i: model.fitted for i, key in enumerate(keys) if key not in study.records}:
        for position, assessment, _ in assess_images(study.client, test, unscored):
            study.records[keys[position]] = assessment
    assessments = [Assessment(*study.records[key]) for key in keys]
    index = test.table[["split", "subject", "subset"]]
    return Evaluation.collect(index, assessments, {"unlabelled": test.unlabelled}, [])
