"""Apply the models of a comparison to its images. One task reads an image and runs all its models."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fabc_dask.methods.model import Model
from fabc_dask.report.comparison import SECOND_OBSERVER
from fabc_dask.report.error_picture import error_picture
from fabc_dask.runtime.executor import send
from fabc_dask.runtime.selection import Selection, on_image
from fabc_dask.runtime.study import Study, image_key
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.scoring.roc import roc
from fabc_dask.store.dataset import LabelledImage
from fabc_dask.store.records import fingerprint


class Trial(NamedTuple):
    """One model on one image. Without a model, it is the second observer's turn."""

    method: str
    trained_on: str
    dataset: str
    repeat: int
    model: Model | None
    selection: Selection
    position: int
    subject_number: int

    def describe(self) -> dict[str, Any]:
        table = self.selection.table
        return {
            "method": self.method,
            "trained_on": self.trained_on,
            "dataset": self.dataset,
            "repeat": self.repeat,
            "image": table.index[self.position],
            "subject": table["subject"].iat[self.position],
            "subject_number": self.subject_number,
            "subset": table["subset"].iat[self.position],
        }


def run_trials(study: Study, trials: Sequence[Trial]) -> pd.DataFrame:
    """A row for each trial, in order, and then one for each of their images that has a second observer."""
    images = {(trial.dataset, trial.position): trial for trial in trials}
    second = [
        trial._replace(method=SECOND_OBSERVER, trained_on="", repeat=0, model=None)
        for trial in images.values()
    ]
    trials = [*trials, *second]
    results = _apply(study, trials, _measure, "Comparing")
    return pd.DataFrame(
        [trial.describe() | result for trial, result in zip(trials, results, strict=True) if result]
    )


def draw_errors(study: Study, trials: Sequence[Trial]) -> list[bytes]:
    """A JPEG of each trial's errors."""
    return [picture.tobytes() for picture in _apply(study, trials, _draw_retina, "Drawing errors")]


def _apply(
    study: Study, trials: Sequence[Trial], function: Callable[..., list[Any]], description: str
) -> list[Any]:
    keys = [
        fingerprint(
            function.__name__, trial.model and trial.model.digest, image_key(trial.selection, trial.position)
        )
        for trial in trials
    ]
    missing: dict[tuple[str, int], dict[str, Trial]] = defaultdict(dict)
    for key, trial in zip(keys, trials, strict=True):
        if key not in study.records:
            missing[trial.dataset, trial.position][key] = trial
    sent, calls = cache(lambda model: send(study.client, model)), {}
    for (_, position), by_key in missing.items():
        selection = next(iter(by_key.values())).selection
        calls[tuple(by_key)] = (
            on_image(function, selection, position),
            [sent(trial.model) for trial in by_key.values()],
        )
    for done, results in study.run(description, calls):
        for key, result in zip(done, results, strict=True):
            study.records[key] = result
    return list(map(cache(study.records.__getitem__), keys))


def _measure(image: LabelledImage, models: Sequence[Model | None]) -> list[dict[str, Any]]:
    photograph, fov, (first, *others) = image
    truth, second, results = np.asarray(first), others[0] if others else None, []
    for model in models:
        if model is None:
            results.append({} if second is None else Confusion.between(second, truth, fov).figures())
            continue
        # This thread's processor time, which other work on the machine hardly changes.
        start = time.thread_time()
        found = model.segment(photograph, fov)
        seconds = time.thread_time() - start
        curve = roc(found.score()[fov], truth[fov])
        rest = {
            "auc": curve.area,
            "seconds": seconds,
            "true_positive_rates": curve.true_positive_rates.tolist(),
        }
        results.append(Confusion.between(found.mask, truth, fov).figures() | rest)
    return results


def _draw_retina(image: LabelledImage, models: Sequence[Model]) -> list[np.ndarray]:
    photograph, fov, labels = image
    masks = (model.segment(photograph, fov).mask for model in models)
    return [error_picture(photograph, mask, np.asarray(labels[0]), fov) for mask in masks]
