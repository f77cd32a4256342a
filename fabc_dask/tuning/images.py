"""The labelled images that a job works on, and the rule that keeps training and scoring apart."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fabc_dask.errors import FabcError
from fabc_dask.methods.model import Model, TrainingImage
from fabc_dask.methods.protocol import Method
from fabc_dask.scoring.folds import assign_folds
from fabc_dask.scoring.splits import may_train
from fabc_dask.scoring.subjects import Cohort, Roster, number_subjects

NAMES_SHOWN = 10


class OpenStore(NamedTuple):
    """Only the runtime reads `dataset`. One that was given as such has no `path`."""

    dataset: Any
    path: str | None
    roster: Roster


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """`table` has a row for each image, by name, with its `store` and its `place` there.

    `notes` tell the user what was left out. `starting_model` gives the model that a method adapts, if any.
    """

    stores: Sequence[OpenStore]
    table: pd.DataFrame
    unlabelled: list[str]
    notes: list[str]
    starting_model: Callable[[Method], Model | None]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def index(self) -> pd.DataFrame:
        """What a table of scores says of each image."""
        return self.table[["split", "subject", "subset"]]

    def take(self, which: np.ndarray, *notes: str) -> LabelledImages:
        """The images at some positions, or under a mask."""
        return replace(self, table=self.table.iloc[which], notes=[*self.notes, *notes])

    def key(self, position: int) -> list[str]:
        """Recognises an image and its labels in the name of a record."""
        return [str(self.table[column].iat[position]) for column in ("digest", "label_digest")]

    def subjects(self) -> NDArray[np.intp]:
        return number_subjects(self.table["subject"].tolist(), self.table["digest"].tolist())

    def folds(self, count: int | None, seed: int) -> NDArray[np.intp]:
        return assign_folds(self.table["subject"].tolist(), self.table["digest"].tolist(), count, seed)

    def for_training(self, split: str | None) -> LabelledImages:
        """Unless the user named a split, those that no split holds back."""
        allowed = may_train(self.table["split"].tolist())
        if split is not None or allowed.all():
            return self
        held_back = self.table["split"][~allowed].value_counts(sort=False)
        if not allowed.any():
            splits = " or ".join(map(repr, held_back.index))
            raise FabcError(f"every labelled image is in the split {splits}: name that split to train on it")
        return self.take(allowed, *(f"Left out as {name} images: {n}." for name, n in held_back.items()))

    def model(self, fitted: Method) -> Model:
        """The model of a method that was fitted or tuned to these images."""
        images = (TrainingImage(str(name), digest) for name, digest in self.table["digest"].items())
        cohorts = (store.roster.cohort(places) for store, _, places in self._by_store())
        known = [cohort for cohort in cohorts if cohort.subjects]
        if start := self.starting_model(fitted):  # It has also learned from what that one saw.
            known.append(Cohort("shipped", [], sorted(image.digest for image in start.training_images)))
        return Model(fitted, tuple(images), tuple(known))

    def seen_by(self, model: Model) -> NDArray[np.bool_]:
        """For each image, whether the model trained on it or on its subject, under whatever name."""
        return self.among([image.digest for image in model.training_images], model.training_subjects)

    def among(self, digests: Collection[str], cohorts: Sequence[Cohort] = ()) -> NDArray[np.bool_]:
        """For each image, whether its subject has a photograph among `digests`, or is in `cohorts`."""
        seen = np.zeros(len(self), bool)
        for store, rows, places in self._by_store():
            seen[rows] = store.roster.recognise(digests, cohorts)[places]
        return seen

    def for_scoring(self, model: Model, *, include_training: bool) -> tuple[LabelledImages, list[str]]:
        """The images to score `model` on, and the names of those that are left out."""
        if not (seen := self.seen_by(model)).any():
            return self, []
        if include_training:
            note = f"The model trained on {seen.sum()} of these images, or their subjects, which flatters it."
            return self.take(np.arange(len(self)), note), []
        if seen.all():
            raise FabcError(
                f"the model trained on all {len(seen)} images, or on their subjects: "
                "choose another split, or include training images"
            )
        left_out = self.table[seen]
        inherited = (cohort.photographs for cohort in model.training_subjects if not cohort.subjects)
        same = left_out["digest"].isin({image.digest for image in model.training_images}.union(*inherited))
        reasons = {"them": same.sum(), "their subjects": (~same).sum()}
        notes = [f"Left out because the model trained on {why}: {n}." for why, n in reasons.items() if n]
        if subjects := list(filter(None, left_out["subject"].unique())):
            notes.append(f"The subjects left out: {some_names(subjects)}.")
        return self.take(~seen, *notes), list(left_out.index)

    def _by_store(self) -> Iterable[tuple[OpenStore, np.ndarray, list[int]]]:
        for number, store in enumerate(self.stores):
            rows = (self.table["store"] == number).to_numpy()
            yield store, rows, self.table["place"][rows].tolist()


def some_names(names: Sequence[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def members(fold_of: np.ndarray) -> list[list[int]]:
    """The positions in each fold."""
    return [np.flatnonzero(fold_of == fold).tolist() for fold in range(fold_of.max() + 1)]
