"""The tables of a comparison."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fabc_dask.scoring.statistics import bootstrap_interval, holm, paired_p_value
from fabc_dask.tuning.comparison import SECOND_OBSERVER

FIGURES = ("accuracy", "sensitivity", "specificity", "dice", "auc", "kappa", "mcc")
TESTED_FIGURES = ("accuracy", "dice", "auc")
PAIRED_COLUMNS = (
    "dataset",
    "figure",
    "method",
    "other",
    "subjects",
    "difference",
    "low",
    "high",
    "p",
    "p_holm",
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Agreement with the first observer, inside the field of view.

    `scores` has a row for each model and image, and `rates` has that row's true positive rates, by false
    positive rate. The other tables follow from them. An image that several repeats test counts once, with
    its mean. `published` has accuracies from elsewhere, by method and data set.
    """

    scores: pd.DataFrame
    rates: pd.DataFrame
    published: pd.DataFrame
    notes: list[str]

    @property
    def methods(self) -> list[str]:
        return list(self.scores["method"].unique())

    @property
    def datasets(self) -> list[str]:
        return list(self.scores["dataset"].unique())

    @cached_property
    def _at_home(self) -> pd.DataFrame:
        """The scores, less those of methods that were trained on another data set."""
        trained_on = self.scores["trained_on"]
        return self.scores[(trained_on == self.scores["dataset"]) | (trained_on == "")]

    @cached_property
    def images(self) -> pd.DataFrame:
        """A row for each method and image."""
        keys = ["method", "dataset", "image", "subject_number", "subset"]
        return self._at_home.groupby(keys, sort=False)[[*FIGURES, "seconds"]].mean().reset_index()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By method and data set: means over images with 95% intervals, and the median seconds an image."""
        return _summarise(self.images, ["method", "dataset"])

    @cached_property
    def subsets(self) -> pd.DataFrame:
        """The summary by subset, such as healthy or diabetic, where a data set has them."""
        return _summarise(self.images[self.images["subset"] != ""], ["method", "dataset", "subset"])

    @cached_property
    def transfer(self) -> pd.DataFrame:
        """Means by method, the data set that it was trained on, and the one that it was tested on."""
        keys, trained = ["method", "trained_on", "dataset"], self.scores[self.scores["trained_on"] != ""]
        by_image = trained.groupby([*keys, "image"], sort=False)[list(FIGURES)].mean()
        return by_image.groupby(keys, sort=False).mean()

    @cached_property
    def paired(self) -> pd.DataFrame:
        """Each method less each other, on the images that both were scored on.

        `p` is from Wilcoxon's test over subjects. `p_holm` allows for the other pairs of that set and figure.
        """
        rows = []
        for (dataset, images), figure in itertools.product(
            self.images.groupby("dataset", sort=False), TESTED_FIGURES
        ):
            wide = images.pivot(index=["image", "subject_number"], columns="method", values=figure)
            family: list[list[Any]] = []
            for method, other in itertools.combinations([name for name in self.methods if name in wide], 2):
                if len(gaps := (wide[method] - wide[other]).dropna()):
                    subjects = gaps.index.get_level_values("subject_number")
                    estimate = (subjects.nunique(), gaps.mean(), *bootstrap_interval(gaps, subjects))
                    family.append([dataset, figure, method, other, *estimate, paired_p_value(gaps, subjects)])
            rows += [[*row, p] for row, p in zip(family, holm([row[-1] for row in family]), strict=True)]
        return pd.DataFrame(rows, columns=list(PAIRED_COLUMNS))

    @cached_property
    def roc(self) -> pd.DataFrame:
        """The mean true positive rates of each method and data set."""
        rows = self._at_home[self._at_home["method"] != SECOND_OBSERVER]
        by_image = (
            self.rates.loc[rows.index].groupby([rows[key] for key in ("method", "dataset", "image")]).mean()
        )
        return by_image.groupby(["method", "dataset"]).mean()

    @cached_property
    def extremes(self) -> pd.DataFrame:
        """The rows of `scores` with each method's best and worst Dice on each data set."""
        rows = self._at_home[self._at_home["method"] != SECOND_OBSERVER].dropna(subset="dice")
        dice = rows.groupby(["dataset", "method"], sort=False)["dice"]
        ends = {"best": dice.idxmax(), "worst": dice.idxmin()}
        return pd.concat([rows.loc[index].assign(extreme=name) for name, index in ends.items()])

    def table(self, figure: str) -> pd.DataFrame:
        """One column of `summary`, as methods by data sets."""
        return self.summary[figure].unstack().reindex(index=self.methods, columns=self.datasets)

    def __repr__(self) -> str:
        tables = [
            self.table(figure)
            .rename_axis(index=None, columns=figure)
            .to_string(float_format="{:.4f}".format, na_rep="")
            for figure in TESTED_FIGURES
        ]
        return "\n\n".join(
            [*tables, "\n".join(["Means over images, inside the field of view.", *self.notes])]
        )


def _summarise(images: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    names = [f"{figure}{end}" for figure in FIGURES for end in ("", "_low", "_high")]
    rows = []
    for key, group in images.groupby(keys, sort=False):
        subjects = group["subject_number"]
        estimates = [(group[name].mean(), *bootstrap_interval(group[name], subjects)) for name in FIGURES]
        seconds = group["seconds"].dropna().median()
        rows.append([*key, len(group), subjects.nunique(), *itertools.chain(*estimates), seconds])
    return pd.DataFrame(rows, columns=[*keys, "images", "subjects", *names, "seconds"]).set_index(keys)
