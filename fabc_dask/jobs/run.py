"""Run the steps of a TOML file."""

from collections.abc import Iterator, Sequence
from typing import Any

from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFile, Load
from fabc_dask.settings.steps import Step, read_config


@command(step=False)
def run(
    config: InputFile,
    *,
    load: Load = True,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> Any:
    """Check the steps of a TOML file, and then run them in order on one cluster.

    Parameters
    ----------
    config : path
        A TOML file of [[step]] tables, each with a `command` and its settings.
    load : bool
        If false, no step loads its table, and the steps run as the iterator that is returned is read.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    list or iterator
        What each step's function returns. Without `load`, pairs of a step and that.

    Examples
    --------
    >>> print(Path("job.toml").read_text())
    [[step]]
    command = "segment"
    inputs = "photographs"
    out = "results"
    >>> [table] = fabc_dask.run("job.toml")
    >>> len(table)
    2
    """
    steps = _run_steps(read_config(config), cluster, load)
    return [result for _, result in steps] if load else steps


def _run_steps(steps: Sequence[Step], cluster: Cluster | None, load: bool) -> Iterator[tuple[Step, Any]]:
    with connect(cluster):
        for number, step in enumerate(steps, 1):
            logger.info("step %d of %d: %s", number, len(steps), step.command)
            yield step, step.run(load=load)
