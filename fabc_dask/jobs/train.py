"""Train a model on labelled images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
from fabc_dask.tuning.verdict import Verdict, against_shipped


@dataclass(frozen=True, eq=False, repr=False)
class Trained(Model):
    """A model, and if it adapts a shipped one, the `verdict` on whether it does better."""

    verdict: Verdict | None = None


def _says(model: Trained, given: Mapping[str, Any]) -> str:
    done = f"Trained {model.method} on {len(model.training_images)} images: {given['out']}"
    return f"{done}\n{model.verdict}" if model.verdict else done


@command(says=_says)
def train(
    stores: Stores,
    *,
    method: MethodName = "unet",
    split: Name | None = None,
    parameters: Parameters | None = None,
    check: bool = True,
    out: NewModel | None = None,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Trained:
    """Adapt the shipped network, or fit another method, to the labelled images of one or more stores.

    Parameters
    ----------
    stores : path or xarray.Dataset, or a list of them
        Stores of labelled images.
    method : str
        The method to train. `unet` adapts the shipped network to these images.
    split : str, optional
        Train on this split, or on 'all'. By default, on images whose split is 'training' or empty.
    parameters : dict, optional
        Set a parameter of the method, such as trees=100.
    check : bool
        With `unet`, find out by cross-validation whether adapting beats the shipped model.
    out : path, optional
        The model file to write.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    Model
        Its `verdict` has the result of the check, or is None.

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
        verdict = against_shipped(study, images, unfitted) if check else None
    return Trained(model.fitted, model.training_images, model.training_subjects, verdict)
