"""What learning from labelled images asks of a cluster, and how it resumes."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping, Sequence
from typing import Any

import numpy as np

from fabc_dask.boosting.executor import Handle
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Mask, Method, Training
from fabc_dask.scoring.assessment import Assessment
from fabc_dask.tuning.images import LabelledImages, members

# A function and its arguments, which may be handles.
Call = tuple[Any, ...]


def fingerprint(*data: Any) -> str:
    """Of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def images_setting(sets: Sequence[LabelledImages]) -> str:
    """By which an output folder keeps to its images."""
    return fingerprint([each.table[["digest", "label_digest", "split", "subject"]].to_csv() for each in sets])


class Study(ABC):
    """An executor of work on labelled images, and `records` of finished work as JSON data."""

    records: MutableMapping[str, Any]

    @abstractmethod
    def training(
        self, images: LabelledImages, held_out: Sequence[Collection[int]], images_per_fold: int
    ) -> Training:
        """What a method's `fit` is handed."""

    @abstractmethod
    def score(
        self, images: LabelledImages, methods: dict[int, Method], *, with_masks: bool = False
    ) -> Iterator[tuple[int, Assessment, Mask | None]]:
        """Segment the image at each position with its method. Yield, as each ends, its figures and mask."""

    @abstractmethod
    def run(
        self, description: str, numbers: Sequence[int], call: Callable[[int], Call]
    ) -> Iterator[tuple[int, Any]]:
        """Make the call of each number, and yield the number with the result as it ends."""

    @abstractmethod
    def on_image(
        self, function: Callable[..., Any], images: LabelledImages, position: int, *, anatomy: bool = False
    ) -> Any:
        """A function to call, which first passes `function` the photograph, field of view and labels.

        The labels are the observers' vessels, or with `anatomy` the types and the disc.
        """

    @abstractmethod
    def send(self, value: Any) -> Handle:
        """Put a value that many calls need on the cluster."""

    def resume(
        self, keys: Sequence[str], work: Callable[[list[int]], Iterable[tuple[int, Any]]]
    ) -> list[Any]:
        """The record of each key. `work` is given the positions of those still missing, and yields each."""
        missing = {key: position for position, key in enumerate(keys) if key not in self.records}
        for position, value in work(sorted(missing.values())) if missing else ():
            self.records[keys[position]] = value
        return [self.records[key] for key in keys]


def restored(method: Method, learned: Any) -> Method:
    return type(method)(method.parameters, learned)


def fit_models(
    study: Study, images: LabelledImages, method: Method, trainings: Sequence[np.ndarray] | None = None
) -> list[Model]:
    """A model for each of `trainings`, the positions of its images, fitted together. By default, one."""
    trainings = [np.arange(len(images))] if trainings is None else trainings
    if not method.learns:
        return [Model(method)] * len(trainings)
    used = np.unique(np.concatenate(trainings))
    held_out = [np.flatnonzero(~np.isin(used, training)).tolist() for training in trainings]
    content = list(map(images.key, used))
    key = fingerprint("models", method.name, method.parameters.model_dump(mode="json"), content, held_out)

    def fit(_: list[int]) -> Iterator[tuple[int, Any]]:
        size = round(np.mean([len(training) for training in trainings]))
        yield 0, [[fold.learned()] for fold in method.fit(study.training(images.take(used), held_out, size))]

    [folds] = study.resume([key], fit)
    return [
        images.take(training).model(restored(method, learned))
        for training, (learned, *_) in zip(trainings, folds, strict=True)
    ]


def fit_folds(study: Study, images: LabelledImages, method: Method, fold_of: np.ndarray) -> list[Model]:
    """A model for each fold, which has not seen that fold's images. Those of fold -1 are in none."""
    held_out = members(fold_of)
    if not method.learns:
        return [Model(method)] * len(held_out)

    def fit(folds: list[int]) -> Iterable[tuple[int, Any]]:
        size = round(len(images) - np.count_nonzero(fold_of >= 0) / len(held_out))
        fitted = method.fit(study.training(images, [held_out[fold] for fold in folds], size))
        return zip(folds, (each.learned() for each in fitted), strict=True)

    learned = study.resume([f"fold {fold}" for fold in range(len(held_out))], fit)
    return [images.take(fold_of != fold).model(restored(method, each)) for fold, each in enumerate(learned)]


def assess_images(
    study: Study,
    images: LabelledImages,
    models: Sequence[Model],
    keys: Sequence[str] | None = None,
    keep_mask: Callable[[int, Mask], None] | None = None,
) -> list[Assessment]:
    """Score each image with its model. `keep_mask` is given the mask before the figures are recorded."""

    def score(positions: list[int]) -> Iterator[tuple[int, Assessment]]:
        methods = {position: models[position].fitted for position in positions}
        for position, assessment, mask in study.score(images, methods, with_masks=keep_mask is not None):
            if keep_mask and mask is not None:
                keep_mask(position, mask)
            yield position, assessment

    keys = keys or [fingerprint("test", model.digest, images.key(i)) for i, model in enumerate(models)]
    return [Assessment(*record) for record in study.resume(keys, score)]
