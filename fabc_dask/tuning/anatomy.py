"""Score arteries and veins, and the disc, against a store's labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.artery_vein import type_vessels
from fabc_dask.anatomy.disc import outline_disc
from fabc_dask.anatomy.landmarks import find_landmarks
from fabc_dask.anatomy.retina import Retina
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Mask
from fabc_dask.scoring.assessment import ANATOMY_FIGURES
from fabc_dask.scoring.overlap import dice, type_accuracy
from fabc_dask.tuning.images import LabelledImages
from fabc_dask.tuning.study import Call, Study

_CALLED = {"artery_vein": "arteries and veins", "disc": "the disc"}


class AnatomyScoring:
    """Which images are scored for what. Each network, like `model`, is kept from its own training images."""

    def __init__(self, images: LabelledImages, model: Model, *, include_training: bool) -> None:
        self._images, self._model, self.notes = images, model, list[str]()
        self._wanted = images.table[list(ANATOMY_FIGURES.values())].copy()
        if not include_training:
            self._wanted[images.seen_by(model)] = False
        for kind, called in _CALLED.items():
            seen = images.among(shipped.training_photographs(kind)) & self._wanted[kind]
            if seen.any() and include_training:
                self.notes.append(
                    f"The network for {called} trained on {seen.sum()} of these, which flatters it."
                )
            elif seen.any():
                self.notes.append(
                    f"Not scored for {called}, because that network trained on them: {seen.sum()}."
                )
                self._wanted[kind] &= ~seen
        self.positions: list[int] = np.flatnonzero(self._wanted.any(axis=1)).tolist()

    def figures(self, study: Study) -> pd.DataFrame:
        """A row for each of `positions`, and a column for each figure that any of them has."""
        if not self.positions:
            return pd.DataFrame()
        model = study.send(self._model)

        def call(position: int) -> Call:
            task = study.on_image(_score, self._images, position, anatomy=True)
            return task, model, *self._wanted.iloc[position].tolist()

        found = dict(study.run("Scoring the anatomy", self.positions, call))
        table = pd.DataFrame.from_dict(found, orient="index", columns=list(ANATOMY_FIGURES))
        return table.set_axis(self._images.table.index[table.index]).dropna(how="all", axis=1)


def _score(
    photograph: np.ndarray, fov: Mask, labels: Sequence[np.ndarray], model: Model, types: bool, disc: bool
) -> list[float]:
    retina, (true_types, true_disc) = Retina.of(photograph, fov), labels
    outline = outline_disc(retina, find_landmarks(retina).disc)
    accuracy = overlap = np.nan
    if types:
        accuracy = type_accuracy(
            type_vessels(retina, model.segment(photograph, fov).mask, outline), true_types
        )
    if disc:
        overlap = dice(outline.mask(fov.shape) if outline else None, true_disc)
    return [accuracy, overlap]
