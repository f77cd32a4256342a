"""The result of an evaluation or a cross-validation, as pandas objects, text and JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fabc_dask.scoring.assessment import ANATOMY_FIGURES, FIGURES, Assessment
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.scoring.roc import FALSE_POSITIVE_RATES, area_of_histogram

SHORT_HEADINGS = {
    "sensitivity": "sens.",
    "specificity": "spec.",
    "accuracy": "acc.",
    "accuracy_frame": "frame acc.",
    "artery_vein_accuracy": "a/v acc.",
    "disc_dice": "disc dice",
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Agreement with the first observer, inside the field of view but for `accuracy_frame`.

    `images` and `second_observer` have a row for each image, the latter only where there is such a label.
    `pooled` counts all pixels together. `roc` has each image's true positive rates, by false positive rate.
    `images` has `artery_vein_accuracy` and `disc_dice` if any image has such a label.
    """

    images: pd.DataFrame
    second_observer: pd.DataFrame
    pooled: pd.Series
    roc: pd.DataFrame
    left_out: dict[str, list[str]]
    notes: list[str]

    @classmethod
    def collect(
        cls,
        index: pd.DataFrame,
        assessments: Sequence[Assessment],
        left_out: dict[str, list[str]],
        notes: list[str],
    ) -> Evaluation:
        """Join each image's row of `index` to its assessment."""
        figures = pd.DataFrame([each.figures for each in assessments], index.index, FIGURES, float)
        second = {name: each.second_observer for name, each in zip(index.index, assessments, strict=True)}
        second_observer = pd.DataFrame.from_dict(
            {name: row for name, row in second.items() if row},
            orient="index",
            columns=list(FIGURES[1:]),
            dtype=float,
        )
        pooled = {}
        if assessments:
            confusion = Confusion(*map(sum, zip(*(each.confusion for each in assessments), strict=True)))
            area = area_of_histogram(np.sum([each.score_histogram for each in assessments], axis=0))
            pooled = {"auc": area, **confusion.figures()}
        rates = pd.Index(FALSE_POSITIVE_RATES, name="false_positive_rate")
        return cls(
            pd.concat([index, figures], axis=1),
            second_observer.rename_axis("image"),
            pd.Series(pooled, dtype=float),
            pd.DataFrame([each.true_positive_rates for each in assessments], index.index, rates, float).T,
            left_out,
            notes,
        )

    def with_anatomy(self, index: pd.DataFrame, figures: pd.DataFrame) -> Evaluation:
        """With more `figures`, of these or other images. `index` describes them all."""
        if figures.empty:
            return self
        rows = index[index.index.isin([*self.images.index, *figures.index])]
        return replace(self, images=rows.join([self.images[list(FIGURES)], figures]))

    @property
    def _figures(self) -> pd.DataFrame:
        return self.images[[name for name in (*FIGURES, *ANATOMY_FIGURES) if name in self.images]]

    @property
    def means(self) -> pd.Series:
        """The mean of each figure over the images that have it."""
        return self._figures.mean()

    def to_json(self) -> str:
        """One object: the means at the top level, and each image's own under `images`."""
        second = _plain(self.second_observer, orient="index")
        images = _plain(self.images.reset_index(names="name"), orient="records")
        content = {
            **_plain(self.means),
            "pooled": _plain(self.pooled),
            "second_observer": {**_plain(self.second_observer.mean()), "image_count": len(second)}
            if second
            else None,
            "left_out": self.left_out,
            "notes": self.notes,
            "images": [{**image, "second_observer": second.get(image["name"])} for image in images],
            "roc": {
                "false_positive_rate": _plain(self.roc.index.to_series(), orient="values"),
                "true_positive_rate": _plain(self.roc.mean(axis=1), orient="values"),
            },
        }
        return json.dumps(content)

    def __repr__(self) -> str:
        overall = {f"mean of {len(self.images)}": self.means, "pixels pooled": self.pooled}
        if len(self.second_observer):
            overall[f"second observer ({len(self.second_observer)})"] = self.second_observer.mean()
        table = (
            pd.concat([self._figures, pd.DataFrame(overall).T]).dropna(how="all").dropna(how="all", axis=1)
        )
        if len(self.second_observer):
            table["2nd obs. dice"] = self.second_observer["dice"]
        text = table.rename(columns=SHORT_HEADINGS).to_string(float_format="%.4f".__mod__, na_rep="")
        legend = ["Inside the field of view, except the frame accuracy."] if len(self.pooled) else []
        return "\n".join([text, *legend, *self.notes])


def _plain(table: pd.Series | pd.DataFrame, **options: Any) -> Any:
    """As JSON data, with null for NaN."""
    return json.loads(table.to_json(double_precision=12, **options))
