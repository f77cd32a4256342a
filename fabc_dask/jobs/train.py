"""Train a model on labelled images."""

from __future__ import annotations

from fabc_dask.methods.model import Model
from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.progress import logger
from fabc_dask.runtime.study import open_study
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import MethodName, Name, NewModel, Parameters, Stores
from fabc_dask.store.models import check_model_path, save_model
from fabc_dask.tuning.study import fit_models


@command(
    says=lambda model, given: f"Trained {model.method} on {len(model.training_images)} images: {given['out']}"
)
def train(
    stores: Stores,
    *,
    method: MethodName = "cascade",
    split: Name | None = None,
    parameters: Parameters | None = None,
    out: NewModel | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Model:
    """Fit a method to the labelled images of one or more stores.

    Parameters
    ----------
    stores : path or xarray.Dataset, or a list of them
        Stores of labelled images.
    method : str
        The method to train.
    split : str, optional
        Train on this split, or on 'all'. By default, on images whose split is 'training' or empty.
    parameters : dict, optional
        Set a parameter of the method, such as rounds=200.
    out : path, optional
        The model file to write.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    Model

    Examples
    --------
    >>> model = fabc_dask.train("eyes.zarr", method="fabc", parameters={"rounds": 3, "fov_diameter": 112})
    >>> len(model.training_images)
    6
    """
    unfitted = make_method(method, parameters or {})
    images = open_labelled(stores, split).for_training(split)
    if out is not None:
        check_model_path(out)
    for note in images.notes:
        logger.warning("%s", note)
    with open_study([images], cluster) as study:
        [model] = fit_models(study, images, unfitted)
    if out is not None:
        save_model(model, out)
    return model
