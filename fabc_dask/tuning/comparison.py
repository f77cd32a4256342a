"""Train methods on several data sets, and apply the models. One task runs all the models of an image."""

import base64
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Mask, Method
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.scoring.roc import FALSE_POSITIVE_RATES, roc
from fabc_dask.scoring.splits import make_splits
from fabc_dask.tuning.images import LabelledImages
from fabc_dask.tuning.study import Call, Study, fingerprint, fit_models
from fabc_dask.tuning.sweep import grouped

SECOND_OBSERVER = "second observer"


class DataSet:
    """Labelled images, divided by `make_splits`."""

    def __init__(
        self, name: str, images: LabelledImages, kind: str | int | None, repeats: int, seed: int
    ) -> None:
        self.name, self.images, self.subjects = name, images, images.subjects()
        try:
            self.splits = make_splits(kind, images.table["split"].tolist(), self.subjects, repeats, seed)
        except FabcError as error:
            raise FabcError(f"cannot split {name}: {error}") from None
        self.tested = np.unique(np.concatenate([split.test for split in self.splits]))

    def trials(
        self, method: str, trained_on: str, repeat: int, model: Model, positions: np.ndarray
    ) -> list[Trial]:
        """One for each of `positions` whose subject the model has not trained on."""
        unseen = positions[~self.images.seen_by(model)[positions]]
        return [Trial(method, trained_on, self, repeat, model, position) for position in unseen.tolist()]

    def describe(self) -> dict[str, int]:
        return {
            "labelled images": len(self.images),
            "subjects": len(set(self.subjects)),
            "splits": len(self.splits),
            "training images in a split": round(np.mean([len(split.training) for split in self.splits])),
            "images tested": len(self.tested),
        }


class Trial(NamedTuple):
    """One model on one image. Without a model, it is the second observer's turn."""

    method: str
    trained_on: str
    dataset: DataSet
    repeat: int
    model: Model | None
    position: int

    def describe(self) -> dict[str, Any]:
        table = self.dataset.images.table
        return {
            "method": self.method,
            "trained_on": self.trained_on,
            "dataset": self.dataset.name,
            "repeat": self.repeat,
            "image": table.index[self.position],
            "subject": table["subject"].iat[self.position],
            "subject_number": int(self.dataset.subjects[self.position]),
            "subset": table["subset"].iat[self.position],
        }


def plan_trials(
    study: Study,
    sets: Sequence[DataSet],
    methods: Mapping[str, Mapping[str, Method]],
    models: Mapping[str, Model],
    *,
    transfer: bool,
) -> tuple[list[Trial], list[str]]:
    """Train `methods[name][data set]`. Return the trials of those and of `models`, and notes on them."""
    trials, notes = [], [f"{each.name}: {note}" for each in sets for note in each.images.notes]
    for name, by_set in methods.items():
        for home in sets:
            fitted = fit_models(
                study, home.images, by_set[home.name], [each.training for each in home.splits]
            )
            for split, model in zip(home.splits, fitted, strict=True):
                trials += home.trials(name, home.name, split.repeat, model, split.test)
            for away in sets if transfer else ():
                if away is not home:
                    trials += away.trials(name, home.name, 0, fitted[0], away.tested)
    for name, model in models.items():
        for each in sets:
            trials += (unseen := each.trials(name, "", 0, model, each.tested))
            if seen := len(each.tested) - len(unseen):
                notes.append(
                    f"{each.name}: {name} trained on the subjects of {seen} test images, "
                    "which its figures leave out."
                )
    if "sofka" in (*methods, *(model.method for model in models.values())):
        notes.append("sofka is a reconstruction after Sofka and Stewart, not their program.")
    if not trials:
        raise FabcError("the models trained on all the test images")
    return trials, notes


def run_trials(study: Study, trials: Sequence[Trial]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each trial, then one for each of their images with a second observer; and the ROC curves."""
    images = {(trial.dataset, trial.position): trial for trial in trials}
    second = (
        trial._replace(method=SECOND_OBSERVER, trained_on="", repeat=0, model=None)
        for trial in images.values()
    )
    everyone = [*trials, *second]
    results = _apply(study, everyone, "_measure", _measure, "Comparing")
    scores = pd.DataFrame(
        [trial.describe() | result for trial, result in zip(everyone, results, strict=True) if result]
    )
    rates = scores.pop("true_positive_rates")[: len(trials)]
    return scores, pd.DataFrame(rates.tolist(), rates.index, FALSE_POSITIVE_RATES)


def draw_errors(study: Study, trials: Sequence[Trial], picture: Callable[..., np.ndarray]) -> list[bytes]:
    """For each trial, the file that `picture` makes of the photograph, mask, truth and field of view."""
    return list(
        map(
            base64.b64decode, _apply(study, trials, "_draw_retina", partial(_draw, picture), "Drawing errors")
        )
    )


def _apply(
    study: Study, trials: Sequence[Trial], kind: str, function: Callable[..., list[Any]], description: str
) -> list[Any]:
    """What `function` says of each trial. `kind` is part of the names of the records."""

    def work(todo: list[int]) -> Iterator[tuple[int, Any]]:
        by_image, sent = grouped(todo, lambda i: (trials[i].dataset, trials[i].position)), cache(study.send)

        def call(number: int) -> Call:
            first, models = trials[by_image[number][0]], [sent(trials[i].model) for i in by_image[number]]
            return study.on_image(function, first.dataset.images, first.position), models

        for number, results in study.run(description, range(len(by_image)), call):
            yield from zip(by_image[number], results, strict=True)

    images = (trial.dataset.images.key(trial.position) for trial in trials)
    digests = (trial.model and trial.model.digest for trial in trials)
    return study.resume([fingerprint(kind, *pair) for pair in zip(digests, images, strict=True)], work)


def _measure(
    photograph: np.ndarray, fov: Mask, labels: list[Any], models: Sequence[Model | None]
) -> list[dict[str, Any]]:
    (truth, second, *_), results = [*labels, None], []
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


def _draw(
    picture: Callable[..., np.ndarray],
    photograph: np.ndarray,
    fov: Mask,
    labels: list[Mask],
    models: Sequence[Model],
) -> list[str]:
    files = (picture(photograph, model.segment(photograph, fov).mask, labels[0], fov) for model in models)
    return [base64.b64encode(file.tobytes()).decode() for file in files]
