"""Save a ROC plot, over an earlier one but over nothing else."""

import os

from fabc_dask.errors import FabcError
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.store.folder import Location, read_file, write_file


def check_plot_path(path: Location) -> str:
    """Return the file type, or refuse the path."""
    from fabc_dask.report.roc_plot import CREATOR, METADATA_KEYS

    file_type = os.path.splitext(path)[1][1:].lower()
    if file_type not in METADATA_KEYS:
        raise FabcError(f"{os.fspath(path)}: a plot's name must end in .png, .svg or .pdf")
    if (earlier := read_file(path)) is not None and CREATOR.encode() not in earlier:
        raise FabcError(f"{os.fspath(path)} exists and is not a ROC plot of ours, so it is not overwritten")
    return file_type


def save_roc(evaluation: Evaluation, path: Location) -> None:
    from fabc_dask.report.roc_plot import roc_picture

    write_file(path, roc_picture(evaluation, check_plot_path(path)))
