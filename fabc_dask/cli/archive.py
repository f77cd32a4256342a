"""Commands that segment photographs, and that run and follow configured jobs."""

import os
import shlex
import sys
from typing import Any

import click

import fabc_dask
from fabc_dask.cli.shell import main, on_cluster, print_rows

model_option = click.option("--model", metavar="MODEL", help="A model file, or the name of a shipped model.")
out_option = click.option(
    "--out", metavar="DIR", required=True, help="The folder for results. A rerun resumes there."
)
segments_option = click.option(
    "--segments", is_flag=True, help="Also write a table of single vessel segments."
)
bright_option = click.option("--bright-vessels", is_flag=True, help="The photographs are angiograms.")
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Fail an image that takes longer.",
)


@main.command()
@click.option("--out", metavar="DIR", default="fabc-demo", show_default=True)
def demo(out: str) -> None:
    """Segment a public-domain photograph, with no download."""
    click.echo(f"The overlay is at {fabc_dask.demo(out)}")


@main.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@out_option
@model_option
@click.option("--probabilities", is_flag=True, help="Also write each probability map as a grey PNG.")
@click.option("--masks/--no-masks", default=True, help="Write PNG masks. results.zarr has them in any case.")
@click.option(
    "--measurements/--no-measurements", default=True, help="Judge quality, and measure the vessels."
)
@segments_option
@bright_option
@timeout_option
@on_cluster
def segment(**options: Any) -> None:
    """Segment and measure files, folders, manifests, stores or URLs."""
    where = " and ".join(os.path.join(options["out"], name) for name in ("results.csv", "report.html"))
    sys.exit(print_rows(fabc_dask.segment_files(**options), where))


@main.command()
@click.argument("inputs", metavar="MASKS...", nargs=-1, required=True)
@out_option
@click.option(
    "--photographs", metavar="DIR", help="The masks' photographs, for calibre and the field of view."
)
@click.option("--fovs", metavar="DIR", help="A folder of field-of-view masks.")
@segments_option
@bright_option
@timeout_option
@on_cluster
def measure(**options: Any) -> None:
    """Measure vessel masks that you already have."""
    sys.exit(print_rows(fabc_dask.measure_files(**options), os.path.join(options["out"], "results.csv")))


@main.command()
@click.argument("results", metavar="DIR")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
def overlay(results: str, sources: tuple[str, ...]) -> None:
    """Draw images with their vessels, in DIR/overlays."""
    click.echo("\n".join(fabc_dask.draw_overlays(results, sources)))


@main.command()
@click.argument("results", metavar="DIR")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", required=True, help="The folder for the images.")
def export(results: str, sources: tuple[str, ...], out: str) -> None:
    """Write segmented images with their masks as OME-Zarr."""
    click.echo("\n".join(fabc_dask.export(results, sources, out)))


@main.command()
@click.argument("config")
@on_cluster
def run(config: str, cluster: Any) -> None:
    """Run the steps of a TOML file."""
    from fabc_dask.jobs.run import read_config, run_steps
    from fabc_dask.jobs.submit import OUTPUTS

    exit_status = 0
    for step, result in run_steps(read_config(config), cluster):
        if step.command in OUTPUTS:
            exit_status |= print_rows(result, step.settings[OUTPUTS[step.command]])
        else:
            click.echo(result)
    sys.exit(exit_status)


@main.command()
@click.argument("config")
@on_cluster
def submit(**options: Any) -> None:
    """Hand the steps of a TOML file to a running cluster, and return."""
    click.echo(f"Submitted. Follow it with: fabc status {shlex.quote(fabc_dask.submit(**options))}")


@main.command()
@click.argument("folder", metavar="DIR")
def status(folder: str) -> None:
    """Show a job's progress, rate and failures."""
    click.echo(fabc_dask.status(folder))


@main.command()
@click.argument("folder", metavar="DIR")
def cancel(folder: str) -> None:
    """Stop a job. What it has finished is kept."""
    fabc_dask.cancel(folder)
    click.echo(f"Asked the job on {folder} to stop.")
