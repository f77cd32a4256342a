"""Score a model against the observers."""

from __future__ import annotations

from fabc_dask.errors import FabcError
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.roc_file import check_plot_path, save_roc
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.labelled import assess_images
from fabc_dask.runtime.selection import select_labelled
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import AnyModel, Name, OutputFile, Store
from fabc_dask.store.models import DEFAULT_MODEL, load_model


@command(json=True)
def evaluate(
    store: Store,
    *,
    model: AnyModel = DEFAULT_MODEL,
    split: Name | None = None,
    include_training: bool = False,
    roc: OutputFile | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Evaluation:
    """Segment the labelled images of a store, and compare the masks with the first observer's.

    Parameters
    ----------
    store : path or xarray.Dataset
        A store of labelled images.
    model : str, path or Model
        A model file, or the name of a shipped model.
    split : str, optional
        Only the images of this split.
    include_training : bool
        Also score images that the model trained on.
    roc : path, optional
        Draw the ROC curves to a PNG, SVG or PDF file.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    Evaluation
        With `means`, `images`, `second_observer`, `pooled` and `roc`.

    Examples
    --------
    >>> evaluation = fabc_dask.evaluate("eyes.zarr", model="nguyen", split="test")
    >>> len(evaluation.images)
    2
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
