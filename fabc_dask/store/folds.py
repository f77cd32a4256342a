"""The output folder of a cross-validation. Each file appears whole, so what is there is finished."""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fabc_dask.methods.model import Model
from fabc_dask.scoring.assessment import Assessment
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.models import load_model, model_bytes
from fabc_dask.store.png import write_png
from fabc_dask.store.results import png_key
from fabc_dask.store.spreadsheet import csv_bytes

FOLDS, SCORES, SUMMARY, ROC, MODELS = "folds.csv", "scores.csv", "summary.json", "roc.png", "models"
NAMES = (FOLDS, SCORES, SUMMARY, ROC, MODELS, "masks")
ASSESSED = f"{JOB}/assessed"


def _model_key(fold: int) -> str:
    return f"{MODELS}/fold-{fold:02d}.json"


def write_model(folder: Folder, fold: int, model: Model) -> None:
    folder.write(_model_key(fold), model_bytes(model))


def read_models(folder: Folder, folds: Iterable[int]) -> dict[int, Model]:
    return {fold: load_model(folder / _model_key(fold)) for fold in folds if folder.exists(_model_key(fold))}


def write_assessed(
    folder: Folder, position: int, name: str, assessment: Assessment, mask: np.ndarray
) -> None:
    write_png(folder, png_key("mask", name), mask)
    folder.write(f"{ASSESSED}/{position}.json", json.dumps(assessment).encode())


def read_assessed(folder: Folder, names: Iterable[str]) -> dict[int, Assessment]:
    """The assessments, by position, of the images whose mask is there too."""
    records = {
        position: folder.read_json(f"{ASSESSED}/{position}.json")
        for position, name in enumerate(names)
        if folder.exists(png_key("mask", name))
    }
    return {position: Assessment(*record) for position, record in records.items() if record}


def write_table(folder: Folder, key: str, table: pd.DataFrame) -> None:
    folder.write(key, csv_bytes(table.reset_index().convert_dtypes()))
