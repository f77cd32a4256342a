"""Whether adapting a shipped model to some images beats it, on subjects that neither has seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fabc_dask.methods.protocol import Method
from fabc_dask.scoring.statistics import bootstrap_interval
from fabc_dask.tuning.images import LabelledImages
from fabc_dask.tuning.study import Study, assess_images, fit_folds

FOLDS = 3
# A bootstrap of fewer subjects understates chance.
MIN_SUBJECTS_FOR_INTERVAL = 5


@dataclass(frozen=True, eq=False)
class Verdict:
    """`dice` has each held-out image's figure by the `shipped` and the `adapted` model, and its `subject`."""

    dice: pd.DataFrame
    folds: int = 0
    why_none: str = ""

    @property
    def gain(self) -> float:
        """In the mean Dice. NaN if nothing could be held out."""
        return float((self.dice["adapted"] - self.dice["shipped"]).mean())

    @property
    def beats_shipped(self) -> bool | None:
        return None if self.dice.empty else self.gain > 0

    def __repr__(self) -> str:
        if self.dice.empty:
            return f"Not compared with the shipped model on held-out images: {self.why_none}."
        shipped, adapted, subjects = (self.dice[name] for name in ("shipped", "adapted", "subject"))
        text = (
            f"Adapting {'beat' if self.beats_shipped else 'did not beat'} the shipped model on held-out "
            f"images: mean Dice {adapted.mean():.4f} against {shipped.mean():.4f}, and better on "
            f"{(adapted > shipped).sum()} of {len(self.dice)} ({self.folds} folds, by subject)."
        )
        if not self.beats_shipped:
            return f"{text} Keep to the shipped model, or label more photographs."
        if subjects.nunique() < MIN_SUBJECTS_FOR_INTERVAL:
            return f"{text} With so few subjects, that may be chance."
        low, high = bootstrap_interval(adapted - shipped, subjects)
        doubt = ", so it may be chance" if low <= 0 else ""
        return f"{text} The gain's 95% interval is {low:+.4f} to {high:+.4f}{doubt}."


def against_shipped(study: Study, images: LabelledImages, method: Method) -> Verdict | None:
    """Cross-validate `method` within `images`. None if it does not start from a shipped model."""
    if (shipped := images.starting_model(method)) is None:
        return None
    unseen = ~images.seen_by(shipped)
    scored, nothing = images.take(unseen), pd.DataFrame(columns=["shipped", "adapted", "subject"])
    if (count := min(FOLDS, len(set(scored.subjects())))) < 2:
        why = "that needs two subjects" + ("" if unseen.all() else " on whom it did not train")
        return Verdict(nothing, why_none=f"{why}. Try `fabc evaluate` on other images")
    fold_of = np.full(len(images), -1)
    fold_of[unseen] = scored.folds(count, method.parameters.seed)
    folds = fit_folds(study, images, method, fold_of)
    models = {"shipped": [shipped] * len(scored), "adapted": [folds[fold] for fold in fold_of[unseen]]}
    dice = {
        name: [each.figures["dice"] for each in assess_images(study, scored, chosen)]
        for name, chosen in models.items()
    }
    return Verdict(pd.DataFrame({**dice, "subject": scored.subjects()}, scored.table.index), count)
