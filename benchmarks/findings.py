"""Validate the measurements and the quality flag on real photographs: `python -m benchmarks.findings DATA`.

Images that the model trained on, which are also those that set the flag's limits, are left out.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from distributed import Client

import fabc_dask
from benchmarks.accuracy import SETS, half_size
from benchmarks.degradations import STEPS
from fabc_dask.findings.examine import examine
from fabc_dask.methods.model import Model
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.images import on_image, open_labelled
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.store.dataset import LabelledImage
from fabc_dask.tuning.images import LabelledImages

SIZE_FREE = (
    *("vessel_density", "fractal_dimension", "calibre_fov", "tortuosity"),
    *("curvature_fov", "vessel_length_fov", "branch_points"),
)
COUNTED_LOSS, MILD_LOSS = 0.15, 0.30

Rows = list[dict[str, Any]]


def _turn(degrees: float, photograph: np.ndarray) -> np.ndarray:
    height, width = photograph.shape[:2]
    side, turning = max(height, width), cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    turning[:, 2] += ((side - width) / 2, (side - height) / 2)
    return cv2.warpAffine(photograph, turning, (side, side), flags=cv2.INTER_LANCZOS4)


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored": partial(cv2.flip, flipCode=1),
    "turned 90": partial(cv2.rotate, rotateCode=cv2.ROTATE_90_CLOCKWISE),
    "turned 30": partial(_turn, 30),
    "half size": half_size,
}


def _examine(model: Model, photograph: np.ndarray, image: LabelledImage | None = None) -> dict[str, Any]:
    """A row as `fabc segment` makes it, with its Dice against `image` if that is given."""
    found = model.segment(photograph)
    row = examine(photograph, found).columns()
    return row | Confusion.between(found.mask, image.labels[0], image.fov).figures() if image else row


def _untouched(image: LabelledImage, model: Model) -> Rows:
    """Ours, and each observer's. All take their calibre from the photograph, along their own centrelines."""
    rows = [{"by": "model", **_examine(model, image.photograph)}]
    for by, label in zip(("first", "second"), image.labels, strict=False):
        summary, _ = fabc_dask.measure(label, photograph=image.photograph, fov=image.fov)
        rows.append({"by": by, **summary})
    return rows


def _changed(image: LabelledImage, model: Model) -> Rows:
    plain = _examine(model, image.photograph)
    rows = {change: _examine(model, apply(image.photograph)) for change, apply in CHANGES.items()}
    return [
        {"change": change, "same_grade": row["quality"] == plain["quality"]}
        | {name: 100 * abs(row.get(name, np.inf) / plain[name] - 1) for name in SIZE_FREE}
        for change, row in rows.items()
    ]


def _degraded(image: LabelledImage, model: Model) -> Rows:
    dice, rows = _examine(model, image.photograph, image)["dice"], []
    for spoil, steps in STEPS.items():
        for step in steps:
            row = _examine(model, spoil(image.photograph, image.fov, step), image)
            rows.append(
                {"fault": spoil.__name__, "loss": dice - row["dice"], "flagged": row["quality"] != "good"}
            )
    return rows


def icc(one: pd.Series, other: pd.Series) -> float:
    """The intraclass correlation for absolute agreement of single measurements, ICC(2,1), of two raters."""
    difference = one - other
    subjects, raters, error = (
        (one + other).var() / 2,
        len(one) * difference.mean() ** 2 / 2,
        difference.var() / 2,
    )
    return (subjects - error) / (subjects + error + 2 * (raters - error) / len(one))


def print_agreement(table: pd.DataFrame) -> None:
    print("\nGrades of untouched photographs", pd.crosstab(table["set"], table["quality"]), sep="\n")
    print("\nAgainst the first observer: bias in per cent of the mean, and ICC")
    cells = {}
    for name, rows in table.groupby("set", sort=False):
        by = {by: part.set_index("image")[list(SIZE_FREE)].dropna() for by, part in rows.groupby("by")}
        for rater in sorted(set(by) - {"first"}):
            ours, first = by[rater].align(by["first"], join="inner")
            cells[f"{name} {rater} ({len(ours)})"] = {
                column: f"{100 * (ours[column].mean() / first[column].mean() - 1):+.1f}%, "
                f"{icc(ours[column], first[column]):.2f}"
                for column in SIZE_FREE
            }
    print(pd.DataFrame(cells).T.to_string())


def print_stability(table: pd.DataFrame) -> None:
    print("\nMedian change in per cent (target: at most 3), and the share whose grade stays")
    how = dict.fromkeys(SIZE_FREE, "median") | {"same_grade": "mean", "image": "size"}
    print(table.groupby(["set", "change"], sort=False).agg(how).round(2).to_string())


def print_flagging(table: pd.DataFrame) -> None:
    counted = table[table["loss"] > COUNTED_LOSS]
    print(f"\nOf {len(table)} degraded photographs, {len(counted)} lose over {COUNTED_LOSS} Dice")
    mild = (counted["loss"] <= MILD_LOSS).mean()
    print(f"Of those, {mild:.0%} lose at most {MILD_LOSS} (target: half or more)")
    print(f"and {counted['flagged'].mean():.1%} are not good (target: at least 90%)")
    for column in ("fault", "set"):
        print(counted.groupby(column)["flagged"].agg(["sum", "size"]).T.to_string())
    print(f"Of those that lose under 0.05, {table['flagged'][table['loss'] < 0.05].mean():.0%} are not good")


def _whole(function: Callable[..., Rows], photograph: Any, fov: Any, labels: Any, model: Model) -> Rows:
    return function(LabelledImage(photograph, fov, labels), model)


def _table(
    client: Client,
    function: Callable[..., Rows],
    model: Model,
    sets: dict[str, LabelledImages],
    each: int | None,
) -> pd.DataFrame:
    """The rows of `function` for `each` images spread over every set, or for all."""
    futures = {}
    for name, selection in sets.items():
        count = len(selection)
        for i in np.unique(np.linspace(0, count - 1, each or count).round().astype(int)):
            task = partial(on_image(partial(_whole, function), selection, i), model)
            futures[name, i] = client.submit(task, pure=False)
    done = client.gather(futures)
    return pd.DataFrame(
        [{"set": name, "image": i, **row} for (name, i), rows in done.items() for row in rows]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the five sets")
    parser.add_argument(
        "--changed", type=int, default=20, help="images of each set to turn, mirror and halve"
    )
    parser.add_argument("--degraded", type=int, default=6, help="images of each set to degrade")
    options, model, sets = parser.parse_args(), fabc_dask.load_model(), {}
    with tempfile.TemporaryDirectory() as scratch, connect(Cluster()) as client:
        for name in SETS:
            fabc_dask.ingest(options.data / name, store := Path(scratch, name))
            labelled = open_labelled(store, None)
            sets[name] = labelled.take((labelled.table["split"] != "training").to_numpy())
        print_agreement(_table(client, _untouched, model, sets, None))
        three = {name: sets[name] for name in SETS[:3]}
        print_stability(_table(client, _changed, model, three, options.changed))
        print_flagging(_table(client, _degraded, model, three, options.degraded))


if __name__ == "__main__":
    main()
