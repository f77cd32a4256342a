"""The ROC plot of an evaluation."""

import io

from matplotlib.figure import Figure

from fabc_dask.report.evaluation import Evaluation

CREATOR = "fabc-dask ROC plot"
METADATA_KEYS = {"png": "Software", "svg": "Creator", "pdf": "Creator"}


def roc_figure(evaluation: Evaluation) -> Figure:
    """Each image's curve and their mean, with the model's and the second observer's operating points."""
    figure = Figure(figsize=(6, 5.5), layout="constrained")
    axes, roc, means = figure.subplots(), evaluation.roc, evaluation.means
    axes.plot(roc.index, roc.to_numpy(), color="0.8", linewidth=0.6)[0].set_label("Each image")
    axes.plot(roc.index, roc.mean(axis=1), color="C0", linewidth=2, label=f"Mean, area {means['auc']:.4f}")
    axes.plot(
        1 - means["specificity"], means["sensitivity"], "o", color="C0", label="At the model's threshold"
    )
    if len(second := evaluation.second_observer):
        axes.plot(1 - second["specificity"], second["sensitivity"], "x", color="C3", label="Second observer")
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="False positive rate", ylabel="True positive rate")
    axes.set_title(f"ROC inside the field of view, {roc.shape[1]} images")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def roc_picture(evaluation: Evaluation, file_type: str) -> bytes:
    """The plot as PNG, SVG or PDF, with `CREATOR` in its metadata."""
    picture = io.BytesIO()
    roc_figure(evaluation).savefig(
        picture, format=file_type, dpi=150, metadata={METADATA_KEYS[file_type]: CREATOR}
    )
    return picture.getvalue()
