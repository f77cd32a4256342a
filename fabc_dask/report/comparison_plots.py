"""The plots of a comparison."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fabc_dask.report.comparison import SECOND_OBSERVER, Comparison

PANELS_IN_A_ROW = 3


def _literal(name: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return name.replace("$", r"\$")


def _legend(figure: Figure, entries: dict[str, Line2D]) -> None:
    figure.legend(
        entries.values(),
        map(_literal, entries),
        loc="outside lower center",
        ncols=min(len(entries), int(figure.get_figwidth() / 1.5)),
        frameon=False,
    )


def overview_figure(comparison: Comparison) -> Figure:
    """After Figure 1 of Vostatek et al.: dots for methods, lines for second observers, stars if published."""
    methods = [name for name in comparison.methods if name != SECOND_OBSERVER]
    figure = Figure(figsize=(11, 1.4 + 0.6 * len(methods)), layout="constrained")
    sets, entries = comparison.datasets, {}
    for axes, name in zip(
        figure.subplots(1, 3, sharey=True), ("accuracy", "sensitivity", "specificity"), strict=True
    ):
        mean, low, high = (comparison.table(name + end) for end in ("", "_low", "_high"))
        for number, dataset in enumerate(sets):
            colour, rows = f"C{number}", np.arange(len(methods)) + 0.7 * ((number + 0.5) / len(sets) - 0.5)
            axes.hlines(rows, low[dataset][methods], high[dataset][methods], colour, alpha=0.5)
            [entries[dataset]] = axes.plot(mean[dataset][methods], rows, "o", color=colour, markersize=5)
            if SECOND_OBSERVER in mean.index:
                axes.axvline(mean[dataset][SECOND_OBSERVER], color=colour, linewidth=1, linestyle="--")
            if name == "accuracy" and dataset in comparison.published:
                axes.plot(
                    comparison.published[dataset].reindex(methods),
                    rows,
                    "*",
                    color=colour,
                    fillstyle="none",
                    markersize=9,
                )
        axes.set_yticks(range(len(methods)), list(map(_literal, methods)))
        axes.set(xlabel=name.capitalize(), ylim=(len(methods) - 0.5, -0.5))
        for between in range(1, len(methods)):
            axes.axhline(between - 0.5, color="0.9", linewidth=0.8)
    if SECOND_OBSERVER in comparison.methods:
        entries[SECOND_OBSERVER] = Line2D([], [], color="0.3", linewidth=1, linestyle="--")
    if comparison.published.size:
        entries["published"] = Line2D([], [], color="0.3", marker="*", fillstyle="none", linestyle="")
    _legend(figure, entries)
    return figure


def roc_figure(comparison: Comparison) -> Figure:
    """A panel for each data set: the mean curves, and where each method's own mask lies."""
    sets, entries = comparison.datasets, {}
    columns, rows = min(len(sets), PANELS_IN_A_ROW), -(-len(sets) // PANELS_IN_A_ROW)
    figure = Figure(figsize=(max(3.7 * columns, 7), 3.4 * rows + 0.4), layout="constrained")
    for panel, dataset in enumerate(sets, 1):
        axes = figure.add_subplot(rows, columns, panel)
        for number, method in enumerate(comparison.methods):
            if (method, dataset) not in comparison.summary.index:
                continue
            means = comparison.summary.loc[(method, dataset), :]
            point = (1 - means["specificity"], means["sensitivity"])
            if method == SECOND_OBSERVER:
                [entries[method]] = axes.plot(*point, "kx")
            else:
                [entries[method]] = axes.plot(comparison.roc.loc[(method, dataset), :], color=f"C{number}")
                axes.plot(*point, "o", color=f"C{number}", markersize=4)
        axes.set(xlim=(0, 0.3), ylim=(0, 1), xlabel="False positive rate", ylabel="True positive rate")
        axes.set_title(_literal(dataset))
        axes.grid(alpha=0.3)
    _legend(figure, entries)
    return figure
