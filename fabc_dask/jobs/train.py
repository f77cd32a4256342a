"""Train a model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model
from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.labelled import fit_folds
from fabc_dask.runtime.progress import logger
from fabc_dask.runtime.selection import select_labelled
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
