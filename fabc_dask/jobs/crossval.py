"""Cross-validate a method, with each subject in one fold."""

from __future__ import annotations

import hashlib
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method, method_type
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.roc_file import check_plot_path, save_roc
from fabc_dask.runtime.batch.engine import claim_output
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.labelled import assess_images, fit_folds
from fabc_dask.runtime.selection import Selection, select_labelled
from fabc_dask.scoring.assessment import Assessment
from fabc_dask.scoring.folds import assign_folds
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import MethodName, Name, OutputFile, OutputFolder, Parameters, Seed, Store
from fabc_dask.store import folds as kept
from fabc_dask.store.arrays import FORMAT_VERSION
from fabc_dask.store.folder import Folder


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold masks. `images` has a `fold` column, which indexes `models`."""

    models: list[Model]


@command(json=True)
def crossval(
    store: Store,
    *,
    method: MethodName,
    folds: int | None = None,
    seed: Seed = 0,
    split: Name | None = None,
    parameters: Parameters | None = None,
    out: OutputFolder | None = None,
    roc: OutputFile | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> CrossValidation:
    """Score each labelled image with a model that has not seen its subject.

    Parameters
    ----------
    store : path or xarray.Dataset
        A store of labelled images.
    method : str
        The method to train.
    folds : int, optional
        The number of folds. By default, one for each subject.
    seed : int
        Shuffles the folds and draws the samples.
    split : str, optional
        Only the images of this split.
    parameters : dict, optional
        Set a parameter of the method, such as rounds=200.
    out : path, optional
        Keep the folds, models, masks and scores here. A rerun resumes.
    roc : path, optional
        Draw the ROC curves to a PNG, SVG or PDF file.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    CrossValidation
        An `Evaluation` that also has each fold's model in `models`.

    Examples
    --------
    >>> small = {"rounds": 3, "fov_diameter": 112}
    >>> len(fabc_dask.crossval("eyes.zarr", method="fabc", folds=2, parameters=small).models)
    2
    """
    defaults = method_type(method).leave_one_out if folds is None else {}
    unfitted = make_method(method, {"seed": seed, **defaults, **(parameters or {})})
    selection = select_labelled(store, split)
    if roc is not None:
        check_plot_path(roc)
    table = selection.table
    fold_of = assign_folds(table["subject"].tolist(), table["digest"].tolist(), folds, seed)
    index = table[["split", "subject", "subset"]].assign(fold=fold_of)
    notes = selection.notes()
    if unknown := int((table["subject"] == "").sum()):
        notes.append(
            f"The subject is unknown for {unknown} of {len(table)} images. Each counts as its own subject, "
            "so two images of one person may be in different folds."
        )

    folder = None if out is None else Folder.at(out)
    settings = _settings(unfitted, table.assign(fold=fold_of), folds, seed)
    with claim_output(folder, "crossval", settings, needs=kept.NAMES) if folder else nullcontext():
        if folder:
            kept.write_table(folder, kept.FOLDS, index)
        models, assessments = _run_folds(selection, unfitted, fold_of, folder, cluster)
        evaluation = Evaluation.collect(index, assessments, {"unlabelled": selection.unlabelled}, notes)
        if folder:
            kept.write_table(folder, kept.SCORES, evaluation.images)
            folder.write(kept.SUMMARY, evaluation.to_json().encode())
            save_roc(evaluation, folder / kept.ROC)
    if roc is not None:
        save_roc(evaluation, roc)
    return CrossValidation(**vars(evaluation), models=models)


def _settings(method: Method, table: pd.DataFrame, folds: int | None, seed: int) -> dict[str, Any]:
    """All that decides the result. An output folder keeps to one set."""
    content = table[["digest", "label_digest", "fold"]].to_csv(lineterminator="\n").encode()
    return {
        "output": "crossval",
        "format": FORMAT_VERSION,
        "method": method.name,
        **method.parameters.model_dump(mode="json"),
        "folds": folds,
        "fold_seed": seed,
        "images": hashlib.sha256(content).hexdigest()[:32],
    }


def _run_folds(
    selection: Selection, method: Method, fold_of: np.ndarray, folder: Folder | None, cluster: Cluster | None
) -> tuple[list[Model], list[Assessment]]:
    """Train the folds and score the images that `folder` does not have yet."""
    folds, names = range(fold_of.max() + 1), list(selection.table.index)
    models = kept.read_models(folder, folds) if folder else {}
    assessments = kept.read_assessed(folder, names) if folder else {}
    if len(models) < len(folds) or len(assessments) < len(names):
        with connect(cluster, paths=selection.paths) as client:
            if untrained := [fold for fold in folds if fold not in models]:
                held_out = [np.flatnonzero(fold_of == fold).tolist() for fold in untrained]
                images_per_fold = round(len(names) * (1 - 1 / len(folds)))
                for fold, model in zip(
                    untrained, fit_folds(client, selection, method, held_out, images_per_fold), strict=True
                ):
                    models[fold] = model
                    if folder:
                        kept.write_model(folder, fold, model)
            unscored = {
                i: models[fold].fitted for i, fold in enumerate(fold_of.tolist()) if i not in assessments
            }
            for i, assessment, mask in assess_images(
                client, selection, unscored, with_masks=folder is not None
            ):
                assessments[i] = assessment
                if folder and mask is not None:
                    kept.write_assessed(folder, i, names[i], assessment, mask)
    return [models[fold] for fold in folds], [assessments[i] for i in range(len(names))]
