"""A comparison as one HTML page that needs no other file."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from fabc_dask.report import error_picture
from fabc_dask.report.comparison import SECOND_OBSERVER, Comparison
from fabc_dask.report.comparison_plots import overview_figure, roc_figure
from fabc_dask.report.pages import embedded, render


def _svg(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", bbox_inches="tight", metadata={"Date": None})
    return embedded(file.getvalue(), "svg+xml")


def comparison_page(
    comparison: Comparison,
    pictures: Sequence[bytes],
    datasets: Mapping[str, Mapping[str, int]],
    parameters: Mapping[str, Mapping[str, Mapping[str, Any]]],
) -> str:
    """`pictures` are JPEGs of `comparison.extremes`. `parameters` are by method, then data set."""
    extremes = comparison.extremes.assign(picture=[embedded(picture, "jpeg") for picture in pictures])
    return render(
        "comparison.html",
        comparison=comparison,
        second_observer=SECOND_OBSERVER,
        summary=comparison.summary.to_dict("index"),
        subsets=comparison.subsets.to_dict("index"),
        subset_columns=sorted({key[1:] for key in comparison.subsets.index}),
        transfer=comparison.transfer.to_dict("index"),
        paired=comparison.paired.to_dict("records"),
        extremes=extremes.to_dict("records"),
        colours={"found": error_picture.FOUND, "missed": error_picture.MISSED, "false": error_picture.FALSE},
        overview=_svg(overview_figure(comparison)),
        roc=_svg(roc_figure(comparison)),
        datasets=datasets,
        parameters=parameters,
    )
