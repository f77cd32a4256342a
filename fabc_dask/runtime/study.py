"""What the search, the comparison and the feature selection share."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from distributed import Client, as_completed

from fabc_dask.methods.model import Model, TrainingImage
from fabc_dask.methods.protocol import Method
from fabc_dask.runtime.batch.engine import claim_output
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.labelled import fit_folds
from fabc_dask.runtime.progress import progress
from fabc_dask.runtime.selection import Selection
from fabc_dask.scoring.folds import assign_folds
from fabc_dask.store.arrays import FORMAT_VERSION
from fabc_dask.store.folder import Folder, Location
from fabc_dask.store.records import Records, fingerprint

Key = TypeVar("Key")


class Study:
    """A claimed output folder, its records, and a cluster that starts when work is first left to do."""

    def __init__(self, folder: Folder, start: Callable[[], Client]) -> None:
        self.folder, self.records, self._start = folder, Records(folder), start

    @cached_property
    def client(self) -> Client:
        return self._start()

    def run(self, description: str, calls: Mapping[Key, tuple[Any, ...]]) -> Iterator[tuple[Key, Any]]:
        """Make each call, a function and its arguments, and yield its key and result as it ends."""
        if not calls:
            return
        name = description.split()[0].lower()
        futures = {
            self.client.submit(*call, key=f"{name}-{uuid.uuid4().hex}"): key for key, call in calls.items()
        }
        with progress(description, len(futures)) as advance:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
                advance(1)


@contextmanager
def open_study(
    out: Location,
    command: str,
    settings: Mapping[str, Any],
    files: tuple[str, ...],
    selections: list[Selection],
    cluster: Cluster | None,
) -> Iterator[Study]:
    """Claim `out`, which keeps to one set of `settings` and images, and will hold `files`."""
    folder = Folder.at(out)
    images = fingerprint(
        [each.table[["digest", "label_digest", "split", "subject"]].to_csv() for each in selections]
    )
    settings = {"output": command, "format": FORMAT_VERSION, **settings, "images": images}
    paths = [path for each in selections for path in each.paths]
    with claim_output(folder, command, settings, needs=files), ExitStack() as stack:
        yield Study(folder, lambda: stack.enter_context(connect(cluster, paths=paths)))


def subject_numbers(selection: Selection) -> np.ndarray:
    """From 0. An image of unknown subject stands alone, but for copies of it."""
    return assign_folds(selection.table["subject"].tolist(), selection.table["digest"].tolist(), None, 0)


def subset(selection: Selection, positions: np.ndarray) -> Selection:
    return Selection(
        selection.datasets, selection.paths, selection.table.iloc[positions], selection.unlabelled
    )


def image_key(selection: Selection, position: int) -> list[str]:
    """Recognises an image and its labels in the name of a record."""
    return [selection.table[column].iat[position] for column in ("digest", "label_digest")]


def fit_models(
    study: Study, selection: Selection, method: Method, trainings: Sequence[np.ndarray]
) -> list[Model]:
    """A model for each of `trainings`, the positions of its images. All are fitted together."""
    if not method.learns:
        return [Model(method)] * len(trainings)
    used = np.unique(np.concatenate(trainings))
    images = subset(selection, used)
    held_out = [np.flatnonzero(~np.isin(used, training)).tolist() for training in trainings]
    content = [image_key(images, i) for i in range(len(images))]
    key = fingerprint("models", method.name, method.parameters.model_dump(mode="json"), content, held_out)
    if key not in study.records:
        size = round(np.mean([len(training) for training in trainings]))
        models = list(fit_folds(study.client, images, method, held_out, size))
        study.records[key] = [[model.fitted.learned(), model.training_images] for model in models]
    return [
        Model(type(method)(method.parameters, learned), tuple(TrainingImage(*image) for image in seen))
        for learned, seen in study.records[key]
    ]
