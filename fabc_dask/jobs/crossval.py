"""Cross-validate a method, with each subject in one fold."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fabc_dask.methods.model import Model
from fabc_dask.methods.registry import make_method, method_type
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.roc_file import check_plot_path, save_roc
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.study import open_study
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import MethodName, Name, OutputFile, OutputFolder, Parameters, Seed, Store
from fabc_dask.store.folder import Folder
from fabc_dask.store.models import model_bytes
from fabc_dask.store.png import write_png
from fabc_dask.store.records import write_table
from fabc_dask.store.result_files import png_key
from fabc_dask.tuning.study import assess_images, fit_folds

FOLDS, SCORES, SUMMARY, ROC, MODELS = "folds.csv", "scores.csv", "summary.json", "roc.png", "models"
FILES = (FOLDS, SCORES, SUMMARY, ROC, MODELS, "masks")


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Evaluation):
    """An evaluation of out-of-fold masks. `images` has a `fold` column, which indexes `models`."""

    models: list[Model]


@command(json=True)
def crossval(
    store: Store,
    *,
    method: MethodName = "unet",
    folds: int | None = None,
    seed: Seed = 0,
    split: Name | None = None,
    parameters: Parameters | None = None,
    include_training: bool = False,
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
        The method to train. `unet` adapts the shipped network.
    folds : int, optional
        The number of folds. By default, one for each subject.
    seed : int
        Shuffles the folds and draws the samples.
    split : str, optional
        Only the images of this split.
    parameters : dict, optional
        Set a parameter of the method, such as trees=100.
    include_training : bool
        With `unet`, also score the images and subjects that the shipped network trained on.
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
    images, folder = open_labelled(store, split), None if out is None else Folder.at(out)
    if roc is not None:
        check_plot_path(roc)
    scored, trained_on = images, list[str]()
    if start := images.starting_model(unfitted):
        scored, trained_on = images.for_scoring(start, include_training=include_training)
    fold_of = np.full(len(images), -1)  # What is not scored may train every fold.
    fold_of[~images.table.index.isin(trained_on)] = scored_folds = scored.folds(folds, seed)
    index, notes = scored.index.assign(fold=scored_folds), list(scored.notes)
    if unknown := int((index["subject"] == "").sum()):
        notes.append(
            f"The subject is unknown for {unknown} of {len(index)} images. Each counts as its own subject, "
            "so two images of one person may be in different folds."
        )
    content = images.table[["digest", "label_digest"]].assign(fold=fold_of).to_csv(lineterminator="\n")
    settings = {
        "output": "crossval",
        "method": unfitted.name,
        **unfitted.parameters.model_dump(mode="json"),
        "folds": folds,
        "fold_seed": seed,
        "images": hashlib.sha256(content.encode()).hexdigest()[:32],
    }
    keys, masks = [f"image {i}" for i in range(len(index))], [png_key("mask", name) for name in index.index]
    with open_study([images], cluster, folder, settings, FILES) as study:
        if folder:
            write_table(folder, FOLDS, index)
        models = fit_folds(study, images, unfitted, fold_of)
        if folder:
            for fold, model in enumerate(models):
                folder.write(f"{MODELS}/fold-{fold:02d}.json", model_bytes(model))
            for key, mask in zip(keys, masks, strict=True):
                if key in study.records and not folder.exists(mask):
                    del study.records[key]
        keep = (lambda i, mask: write_png(folder, masks[i], mask)) if folder else None
        assessments = assess_images(study, scored, [models[fold] for fold in scored_folds], keys, keep)
        left_out = {"unlabelled": images.unlabelled} | ({"trained_on": trained_on} if start else {})
        evaluation = Evaluation.collect(index, assessments, left_out, notes)
        if folder:
            write_table(folder, SCORES, evaluation.images)
            folder.write(SUMMARY, evaluation.to_json().encode())
            save_roc(evaluation, folder / ROC)
    if roc is not None:
        save_roc(evaluation, roc)
    return CrossValidation(**vars(evaluation), models=models)
