"""Commands that compare methods, parameters and features."""

import os
from typing import Any

import click

import fabc_dask
from fabc_dask.cli.learning import json_option, method_option, parameters_option, parse_pairs, split_option
from fabc_dask.cli.shell import main, on_cluster
from fabc_dask.methods.registry import METHODS

out_option = click.option(
    "--out", metavar="DIR", required=True, help="The folder for results. A rerun resumes there."
)
seed_option = click.option("--seed", type=click.IntRange(0), metavar="N", help="Shuffles the subjects.")


def _split_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str | int]:
    splits: dict[str, str | int] = {}
    for pair in pairs:
        name, equals, kind = pair.rpartition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not SET=KIND")
        splits[name.strip()] = int(kind) if kind.strip().isdecimal() else kind.strip().lower()
    return splits


def _nested_pairs(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for pair in pairs:
        path, equals, text = pair.partition("=")
        owner, dot, name = path.rpartition(".")
        if not (dot and equals):
            raise click.BadParameter(f"{pair!r} is not METHOD.NAME=VALUE or METHOD.SET.NAME=VALUE")
        method, _, dataset = owner.partition(".")
        table = parameters.setdefault(method.strip().lower(), {})
        (table.setdefault(dataset, {}) if dataset else table).update(
            parse_pairs(context, option, (f"{name}={text}",))
        )
    return parameters


@main.command()
@click.argument("stores", metavar="STORE...", nargs=-1, required=True)
@out_option
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(METHODS, case_sensitive=False),
    help="A method to train on each data set. Repeatable.",
)
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="A file or shipped model to score as it is. Repeatable.",
)
@click.option(
    "--set",
    "parameters",
    metavar="METHOD[.SET].NAME=VALUE",
    multiple=True,
    callback=_nested_pairs,
    help="Set a parameter of a method, such as soares.HRF.scales=[5,14]. Repeatable.",
)
@click.option(
    "--splits",
    metavar="SET=KIND",
    multiple=True,
    callback=_split_pairs,
    help="Split a data set: fixed, halves, or a number of random training images. Repeatable.",
)
@click.option("--repeats", type=int, metavar="N", help="Draw the random splits N times.")
@seed_option
@click.option(
    "--transfer/--no-transfer", default=True, help="Also test on the sets that a method did not train on."
)
@on_cluster
def compare(**options: Any) -> None:
    """Compare methods on data sets, in tables and one HTML page.

    Without --method and --model, all six methods take part.
    """
    click.echo(fabc_dask.compare(**options))
    click.echo(f"The report is at {os.path.join(options['out'], 'report.html')}")


@main.command()
@click.argument("store")
@method_option
@click.option(
    "--grid",
    metavar="NAME=VALUES",
    multiple=True,
    required=True,
    callback=parse_pairs,
    help="The values of a parameter to try, such as share=[0.1,0.12]. Repeatable.",
)
@out_option
@parameters_option
@click.option(
    "--protocol",
    type=click.Choice(["held-out", "in-sample"], case_sensitive=False),
    help="Score the winner on held-out images (the default), or on those that chose it.",
)
@click.option("--criterion", metavar="FIGURE", help="accuracy (the default), dice, kappa or mcc.")
@split_option
@click.option("--folds", type=int, metavar="N", help="Folds of the tuning images, for a method that learns.")
@seed_option
@json_option
@on_cluster
def search(as_json: bool, **options: Any) -> None:
    """Find the best parameters of a method on a grid."""
    result = fabc_dask.search(**options)
    click.echo(result.to_json() if as_json else result)


@main.command()
@click.argument("store")
@out_option
@click.option("--steps", type=int, metavar="N", help="How many features to choose. By default, 10.")
@click.option("--folds", type=int, metavar="N", help="By default, 4.")
@seed_option
@click.option("--split", metavar="NAME", help="Use this split, or 'all'. By default, all but 'test'.")
@parameters_option
@on_cluster
def select(**options: Any) -> None:
    """Rank FABC's features, and choose some by forward selection."""
    click.echo(fabc_dask.select_features(**options))
