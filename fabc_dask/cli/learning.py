"""Commands on labelled data."""

import json
import sys
from typing import Any

import click

import fabc_dask
from fabc_dask.cli.archive import model_option, timeout_option
from fabc_dask.cli.shell import main, on_cluster, print_rows
from fabc_dask.methods.registry import METHODS


def parse_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    parameters = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        parameters[name.strip().replace("-", "_")] = value
    return parameters


method_name = click.Choice(METHODS, case_sensitive=False)
method_option = click.option("--method", required=True, type=method_name)
parameters_option = click.option(
    "--set",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=parse_pairs,
    help="Set a parameter of the method, such as rounds=200. Repeatable.",
)
split_option = click.option("--split", metavar="NAME", help="Only the images of this split.")
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object in place of the table."
)
roc_option = click.option("--roc", metavar="FILE", help="Draw the ROC curves to a PNG, SVG or PDF file.")


def _print_evaluation(evaluation: Any, as_json: bool) -> None:
    click.echo(evaluation.to_json() if as_json else evaluation)
    for note in evaluation.notes if as_json else ():
        click.echo(note, err=True)


@main.command()
@click.argument("source")
@click.argument("store")
@click.option(
    "--labels", metavar="DIR", multiple=True, help="A folder of vessel labels. Repeat for each observer."
)
@click.option("--masks", metavar="DIR", help="A folder of field-of-view masks.")
@timeout_option
@on_cluster
def ingest(**options: Any) -> None:
    """Add a labelled data set, folder or manifest to a Zarr store."""
    sys.exit(print_rows(fabc_dask.ingest(**options), options["store"]))


@main.command()
@click.argument("store")
@timeout_option
@on_cluster
def features(**options: Any) -> None:
    """Keep FABC's 41 features of every image in its store."""
    sys.exit(print_rows(fabc_dask.store_features(**options), options["store"]))


@main.command()
@click.argument("stores", metavar="STORE...", nargs=-1, required=True)
@click.option("--method", type=method_name, help="By default, the cascade.")
@click.option(
    "--split", metavar="NAME", help="Train on this split, or on 'all'. By default, on all but 'test'."
)
@click.option("--out", metavar="MODEL", required=True, help="The model file to write.")
@parameters_option
@on_cluster
def train(**options: Any) -> None:
    """Train a model on labelled images."""
    model = fabc_dask.train(**options)
    click.echo(f"Trained {model.method} on {len(model.training_images)} images: {options['out']}")


@main.command()
@click.argument("store")
@model_option
@split_option
@click.option("--include-training", is_flag=True, help="Also score images that the model trained on.")
@json_option
@roc_option
@on_cluster
def evaluate(as_json: bool, **options: Any) -> None:
    """Score a model against the observers."""
    _print_evaluation(fabc_dask.evaluate(**options), as_json)


@main.command()
@click.argument("store")
@method_option
@click.option("--folds", type=int, metavar="N", help="The number of folds. By default, one for each subject.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Shuffles the folds and draws the samples.")
@split_option
@click.option("--out", metavar="DIR", help="Keep the folds, models and masks here. A rerun resumes.")
@parameters_option
@json_option
@roc_option
@on_cluster
def crossval(as_json: bool, **options: Any) -> None:
    """Cross-validate a method, with each subject in one fold."""
    _print_evaluation(fabc_dask.crossval(**options), as_json)
