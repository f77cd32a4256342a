"""The result of a parameter search."""

import json
from dataclasses import dataclass

import pandas as pd

from fabc_dask.methods.model import Model
from fabc_dask.report.evaluation import Evaluation
from fabc_dask.tuning.sweep import FIGURES

POINTS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Search:
    """`points` has each point's parameters and its mean figures over the tuning images, best first.

    `model` is the best point, fitted to the tuning images. `test` is its score on images that had no part in
    the choice, and is None under the in-sample protocol.
    """

    points: pd.DataFrame
    model: Model
    test: Evaluation | None
    notes: list[str]

    @property
    def best(self) -> dict[str, object]:
        """The best point's values of the parameters that were searched."""
        parameters = self.model.fitted.parameters.model_dump(mode="json")
        return {name: parameters[name] for name in self.points.columns if name not in FIGURES}

    def to_json(self) -> str:
        return json.dumps(
            {
                "method": self.model.method,
                "protocol": "in-sample" if self.test is None else "held-out",
                "best": self.best,
                "tuning": json.loads(self.points[list(FIGURES)].iloc[0].to_json()),
                "test": self.test and json.loads(self.test.to_json()),
                "notes": self.notes,
            }
        )

    def __repr__(self) -> str:
        lines = [
            f"The best of {len(self.points)} points, on {len(self.model.training_images)} tuning images:",
            self.points.head(POINTS_SHOWN).to_string(
                index=False, formatters=dict.fromkeys(FIGURES, "{:.4f}".format)
            ),
        ]
        if self.test is not None:
            figures = ", ".join(f"{name} {self.test.means[name]:.4f}" for name in ("auc", *FIGURES[:4]))
            lines.append(f"The best point on {len(self.test.images)} held-out images: {figures}")
        return "\n".join([*lines, *self.notes])
