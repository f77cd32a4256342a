"""The review page of a segmentation job."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from fabc_dask.findings.columns import MEASURED
from fabc_dask.report.overlay import Preview
from fabc_dask.report.pages import embedded, render
from fabc_dask.vessels.quality import GRADES

MOST_ROWS = 200_000
MANIFEST_COLUMNS, CAUSES, BINS = 4, 12, 30
# Each measurement's heading, and its decimal places.
SHOWN = {column.name: (column.title, column.places) for column in MEASURED if column.heading}


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """Failed images, and then the others by their quality, if it was judged."""
    keys = [name for name in ("status", "quality_score") if name in table]
    return table.sort_values(keys, kind="stable")


def review_page(ranked: pd.DataFrame, pictures: Mapping[str, Preview | str]) -> str:
    """`pictures` has a preview, or the reason why there is none, for some of the sources in `ranked`."""
    # The manifest's columns come after the job's own, of which `digest` is the last.
    split = list(ranked).index("digest") + 1
    own, manifest = ranked.iloc[:, :split], ranked.iloc[:, split : split + MANIFEST_COLUMNS]
    failed, judged = own["status"] == "failed", "quality" in own
    outcome = own["quality" if judged else "status"].mask(failed, "failed")
    remarks = own["quality_reasons" if judged else "error"].mask(failed, own["error"])
    measured = {name: shown for name, shown in SHOWN.items() if name in own and own[name].notna().any()}
    words = [own["source"], outcome, remarks, *(column for _, column in manifest.items())]
    rows = pd.DataFrame(
        dict(enumerate(words + [own[name].round(shown[1]) for name, shown in measured.items()]))
    )
    columns = [(name, None) for name in ("Source", "Quality", "Reasons", *manifest)] + [*measured.values()]
    counts = outcome.value_counts()
    causes = (
        own["error"][failed]
        .str.replace(r" \(.*", "", regex=True)
        .str.replace(r"\b\d[\d.,]*", "N", regex=True)
    )
    drawn = rows[rows[0].isin(list(pictures))]
    return render(
        "review.html",
        total=len(rows),
        counts={name: counts.get(name, 0) for name in (*(GRADES if judged else ["ok"]), "failed")},
        causes=_commonest(causes),
        reasons=_commonest(remarks[~failed & (remarks != "")].str.split("; ").explode()),
        histograms=[_histogram(own[name].dropna().to_numpy(), *shown) for name, shown in measured.items()],
        cards=[(*row, _sources(pictures[row[0]])) for row in drawn[[0, 1, 2]].itertuples(index=False)],
        columns=columns,
        listed=min(len(rows), MOST_ROWS),
        # With no "<" in it, no name can end the script element that holds the data.
        rows=Markup(rows.iloc[:MOST_ROWS].to_json(orient="values").replace("<", r"\u003c")),
    )


def _commonest(labels: pd.Series) -> list[tuple[Any, int]]:
    counts = labels.value_counts()
    rest = [("other causes", counts.iloc[CAUSES:].sum())] if len(counts) > CAUSES else []
    return [*counts.iloc[:CAUSES].items(), *rest]


def _histogram(values: np.ndarray, heading: str, places: int) -> dict[str, Any]:
    """The outer bars take in the half per cent beyond each end."""
    low, median, high = np.quantile(values, [0.005, 0.5, 0.995], method="nearest")
    counts, _ = np.histogram(values.clip(low, high), BINS)
    marks = [f"{value:.{places}f}" for value in (low, median, high)]
    return {
        "heading": heading,
        "marks": marks,
        "bars": (100 * counts / counts.max()).round(1),
        "count": len(values),
    }


def _sources(picture: Preview | str) -> tuple[str, str] | str:
    if isinstance(picture, str):
        return picture
    return embedded(picture.photograph, "jpeg"), embedded(picture.vessels, "png")
