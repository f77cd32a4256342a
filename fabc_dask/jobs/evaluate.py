"""Score a model against the observers."""

from fabc_dask.errors import FabcError
from fabc_dask.methods.unet.method import in_style
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.report.roc_file import check_plot_path, save_roc
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.study import open_study
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import AnyModel, Name, OutputFile, Store, Style
from fabc_dask.store.models import DEFAULT_MODEL, load_model
from fabc_dask.tuning.anatomy import AnatomyScoring
from fabc_dask.tuning.study import assess_images


@command(json=True)
def evaluate(
    store: Store,
    *,
    model: AnyModel = DEFAULT_MODEL,
    style: Style | None = None,
    split: Name | None = None,
    include_training: bool = False,
    roc: OutputFile | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Evaluation:
    """Segment the labelled images of a store, and compare the masks with the first observer's.

    Arteries and veins, and the disc, are scored too, where the store has their labels.

    Parameters
    ----------
    store : path or xarray.Dataset
        A store of labelled images.
    model : str, path or Model
        A model file, or the name of a shipped model.
    style : str, optional
        Draw the vessels as the observers of drive, chase or hrf did.
    split : str, optional
        Only the images of this split.
    include_training : bool
        Also score the images and subjects that the model trained on.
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
    loaded, labelled = in_style(load_model(model), style), open_labelled(store, split, anatomy=True)
    anatomy = AnatomyScoring(labelled, loaded, include_training=include_training)
    images, trained_on = labelled.take(labelled.table["vessels"].to_numpy()), list[str]()
    if len(images):
        images, trained_on = images.for_scoring(loaded, include_training=include_training)
    elif not anatomy.positions:
        raise FabcError(
            f"the shipped networks trained on all {len(labelled)} images, or on their subjects: "
            "choose another split, or include training images"
        )
    if roc is not None:
        if not len(images):
            raise FabcError("a ROC curve needs vessel labels")
        check_plot_path(roc)
    with open_study([labelled], cluster) as study:
        assessments = assess_images(study, images, [loaded] * len(images))
        figures = anatomy.figures(study)
    left_out = {"trained_on": trained_on, "unlabelled": labelled.unlabelled}
    evaluation = Evaluation.collect(images.index, assessments, left_out, [*images.notes, *anatomy.notes])
    evaluation = evaluation.with_anatomy(labelled.index, figures)
    if roc is not None:
        save_roc(evaluation, roc)
    return evaluation
