"""Score a model against the observers."""

import os

import xarray as xr

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.roc_file import check_plot_path, save_roc
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.labelled import assess_images
from fabc_dask.runtime.selection import select_labelled
from fabc_dask.store.models import DEFAULT_MODEL, load_model


def evaluate(
    store: str | os.PathLike[str] | xr.Dataset,
    *,
    model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
    split: str | None = None,
    include_training: bool = False,
    roc: str | os.PathLike[str] | None = None,
    cluster: Cluster | None = None,
) -> Evaluation:
    """Segment the labelled images of `store`, or of one split, and compare them with the first observer's.

    Images that the model trained on, under whatever name, are left out unless `include_training` is set.
    `roc` is a PNG, SVG or PDF file for the ROC plot.
    """
    loaded, selection = load_model(model), select_labelled(store, split)
    if roc is not None:
        check_plot_path(roc)
    notes = selection.notes()
    seen = selection.table["digest"].isin([image.digest for image in loaded.training_images])
    left_out = {
        "trained_on": [] if include_training else list(seen.index[seen]),
        "unlabelled": selection.unlabelled,
    }
    if include_training and seen.any():
        notes.append(f"The model trained on {seen.sum()} of these images, which flatters it.")
    elif seen.all():
        raise FabcError(
            f"the model trained on all {len(seen)} images: choose another split, or include training images"
        )
    elif seen.any():
        notes.append(f"Left out because the model trained on them: {seen.sum()}.")
        selection = selection.where(~seen)
    methods = dict.fromkeys(range(len(selection)), loaded.fitted)
    with connect(cluster, paths=selection.paths) as client:
        assessments = {
            position: figures for position, figures, _ in assess_images(client, selection, methods)
        }
    index = selection.table[["split", "subject", "subset"]]
    evaluation = Evaluation.collect(index, [assessments[position] for position in methods], left_out, notes)
    if roc is not None:
        save_roc(evaluation, roc)
    return evaluation
