"""Score every point of a grid on the tuning images."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fabc_dask.errors import FabcError
from fabc_dask.methods.protocol import Mask, Method
from fabc_dask.scoring.splits import make_splits
from fabc_dask.tuning.images import LabelledImages, members
from fabc_dask.tuning.sharing import fit_each
from fabc_dask.tuning.study import Study, fingerprint, restored
from fabc_dask.tuning.sweep import FIGURES, Family, families, grouped, sweep


def hold_out(images: LabelledImages, seed: int) -> tuple[LabelledImages, LabelledImages]:
    """The images to tune on, and those that test the winner."""
    try:
        split = make_splits(None, images.table["split"].tolist(), images.subjects(), 1, seed)[0]
    except FabcError as error:
        raise FabcError(f"cannot hold images out: {error}") from None
    return images.take(split.training), images.take(split.test)


def mean_figures(
    study: Study, tuning: LabelledImages, points: Sequence[Method], fold_of: np.ndarray
) -> pd.DataFrame:
    """A row for each point. One task scores all the points on one image."""

    def score(positions: list[int]) -> Iterable[tuple[int, Any]]:
        by_fold = _fit_families(study, tuning, families(points), fold_of)
        sent = cache(lambda fold: study.send(by_fold[fold]))
        return study.run(
            "Searching", positions, lambda i: (study.on_image(_sweep, tuning, i), sent(fold_of[i]))
        )

    total, count = np.zeros((2, len(points), len(FIGURES)))
    for figures in study.resume([fingerprint("sweep", tuning.key(i)) for i in range(len(tuning))], score):
        total += np.nan_to_num(figures)
        count += ~np.isnan(figures)
    means = np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
    return pd.DataFrame(means, columns=FIGURES)


def _sweep(photograph: np.ndarray, fov: Mask, labels: list[Mask], fitted: Sequence[Family]) -> np.ndarray:
    return sweep(fitted, photograph, fov, labels[0])


def _fit_families(
    study: Study, tuning: LabelledImages, unfitted: Sequence[Family], fold_of: np.ndarray
) -> list[list[Family]]:
    """For each fold, the families, fitted without that fold's images."""
    held_out, learners = members(fold_of), [family.method for family in unfitted if family.method.learns]

    def fit(todo: list[int]) -> Iterator[tuple[int, Any]]:
        training = study.training(tuning, held_out, round(len(tuning) * (1 - 1 / len(held_out))))
        with training.progress("Fitting", len(todo)) as advance:
            for alike in grouped(todo, lambda i: (settings[i]["fov_diameter"], settings[i]["seed"])):
                for i, fitted in zip(alike, fit_each([learners[i] for i in alike], training), strict=True):
                    yield i, [fold.learned() for fold in fitted]
                    advance(1)

    settings = [method.parameters.model_dump(mode="json") for method in learners]
    keys = [fingerprint("folds", each) for each in settings]
    learned = dict(zip(learners, study.resume(keys, fit), strict=True))
    return [
        [
            family._replace(method=restored(family.method, learned[family.method][fold]))
            if family.method.learns
            else family
            for family in unfitted
        ]
        for fold in range(len(held_out))
    ]
