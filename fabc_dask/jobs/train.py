"""Train a model."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import xarray as xr
from distributed import Client

from fabc_dask.errors import FabcError
from fabc_dask.jobs.cluster import Cluster, connect
from fabc_dask.jobs.labelled import ClusterTraining
from fabc_dask.jobs.progress import logger
from fabc_dask.jobs.selection import Selection, select_labelled
from fabc_dask.methods.model import Model, TrainingImage
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method
from fabc_dask.store.models import check_model_path, save_model


def train(
    stores: str | os.PathLike[str] | xr.Dataset | Sequence[str | os.PathLike[str] | xr.Dataset],
    *,
    method: str = "cascade",
    split: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    cluster: Cluster | None = None,
) -> Model:
    """Fit `method` to the labelled images of one or more stores, and save the model to `out` if given.

    Without `split`, every image but those of the split `test` is used; `"all"` uses those too.
    `parameters` overrides the method's defaults.
    """
    unfitted = make_method(method, parameters or {})
    selection = select_labelled(stores, split)
    notes = selection.notes()
    if split is None and (is_test := selection.table["split"] == "test").any():
        if is_test.all():
            raise FabcError("every labelled image is in the split 'test': name that split to train on it")
        notes.append(f"Left out as test images: {is_test.sum()}.")
        selection = selection.where(~is_test)
    if out is not None:
        check_model_path(out)
    for note in notes:
        logger.warning("%s", note)
    with connect(cluster, paths=selection.paths) as client:
        [model] = fit_folds(client, selection, unfitted, [()], len(selection))
    if out is not None:
        save_model(model, out)
    return model


def fit_folds(
    client: Client,
    selection: Selection,
    method: Method,
    held_out: Sequence[Collection[int]],
    images_per_fold: int,
) -> Iterator[Model]:
    """A model for each fold, which leaves out the images at the given positions."""
    images = [TrainingImage(str(name), digest) for name, digest in selection.table["digest"].items()]
    images = images if method.learns else []
    fitted = method.fit(ClusterTraining(client, selection, held_out, images_per_fold))
    return (
        Model(fold, tuple(image for position, image in enumerate(images) if position not in absent))
        for fold, absent in zip(fitted, map(set, held_out), strict=True)
    )
