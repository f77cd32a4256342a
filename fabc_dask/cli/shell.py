"""What all commands share: their list, logging and exit statuses."""

import atexit
import gc
import io
import logging
import os
import sys
import traceback
from typing import Any

import click

from fabc_dask.errors import FabcError
from fabc_dask.settings.catalogue import command_names, load_command, summary_of

SOME_FAILED, COULD_NOT_RUN, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return command_names()

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary_of(name)) for name in command_names()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in command_names():
            return None
        # Idle BLAS threads spin for a while after NumPy loads, on cores that the workers need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        from fabc_dask.cli.options import shell_command

        return shell_command(load_command(cmd_name))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            if super().invoke(ctx):
                sys.exit(SOME_FAILED)
            return None
        except click.ClickException, click.exceptions.Exit, BrokenPipeError:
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot hold every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # The last collection would take a tenth of a short job.
    logger = logging.getLogger("fabc_dask")
    logger.handlers[:] = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
