"""What all commands share: the cluster's options, logging and exit statuses."""

import functools
import logging
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import click

from fabc_dask.errors import FabcError

SOME_FAILED, COULD_NOT_RUN, INTERRUPTED = 1, 2, 130
FAILURES_SHOWN = 10


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except FabcError as error:
            click.echo(f"Error: {error}", err=True)
        except Exception:  # Python's own status, 1, would say that the job ran.
            traceback.print_exc()
        sys.exit(COULD_NOT_RUN)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="fabc-dask")
def main() -> None:
    """Find the blood vessels in fundus photographs.

    Exit status: 0 all done, 1 some images failed, 2 the job could not run.
    """
    logger = logging.getLogger("fabc_dask")
    logger.handlers[:] = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    # Idle BLAS threads spin for a while after NumPy loads, on cores that the workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def on_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the three options that choose a cluster into the argument `cluster`. Options left unset are
    not passed on, so each default lives in the job alone.
    """

    @click.option("--workers", type=click.IntRange(1), metavar="N", help="Start N single-threaded workers.")
    @click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster.")
    @click.option("--scheduler-file", metavar="FILE", help="The same, by the scheduler's file.")
    @functools.wraps(command)
    def with_cluster(
        workers: int | None, scheduler: str | None, scheduler_file: str | None, **options: Any
    ) -> None:
        from fabc_dask.runtime.cluster import Cluster

        given = {name: value for name, value in options.items() if value is not None}
        command(cluster=Cluster(workers, scheduler, scheduler_file), **given)

    return with_cluster


def print_rows(table: Any, where: str) -> int:
    """Sum up a job that has a row for each image, and return its exit status."""
    failed = table[table["status"] == "failed"]
    for name, error in zip(failed.iloc[:FAILURES_SHOWN, 0], failed["error"], strict=False):
        click.echo(f"Failed: {error}" if name in error else f"Failed: {name}: {error}", err=True)
    if len(failed) > FAILURES_SHOWN:
        click.echo(f"... and {len(failed) - FAILURES_SHOWN} more", err=True)
    grades = table["quality"].value_counts() if "quality_score" in table else {}
    doubts = ", ".join(f"{grades[grade]} {grade}" for grade in ("poor", "ungradable") if grade in grades)
    click.echo(f"{len(table) - len(failed)} done{doubts and f' ({doubts})'}, {len(failed)} failed: {where}")
    return SOME_FAILED if len(failed) else 0
