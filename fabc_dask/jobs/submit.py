"""Hand the steps of a TOML file to a running cluster, and return."""

from __future__ import annotations

import shlex
import time
import uuid
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from fabc_dask.errors import FabcError
from fabc_dask.runtime.cluster import Cluster, callers_client, check_workers, connect
from fabc_dask.runtime.progress import watched_by
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFile, Role
from fabc_dask.settings.steps import Step, read_config
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import SUBMITTED, BusyError, cancel_key, hold, latest_claim
from fabc_dask.store.state import Status

if TYPE_CHECKING:
    from distributed import Client

START_SECONDS = 10


@command(says=lambda folder, _: f"Submitted. Follow it with: fabc status {shlex.quote(folder)}", step=False)
def submit(
    config: InputFile,
    *,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> str:
    """Start the steps of a TOML file on a running cluster. The job needs nothing more from this process.

    Parameters
    ----------
    config : path
        A TOML file of [[step]] tables, each with a `command` and its settings.
    workers : int, optional
        Is refused, because those workers would end with this process.
    cluster : Cluster, optional
        Names the scheduler. By default, that of the open Dask client.

    Returns
    -------
    str
        The folder to give to `status`.

    Examples
    --------
    >>> fabc_dask.submit("job.toml", cluster=fabc_dask.Cluster(scheduler=address))
    '...results'
    """
    cluster = cluster or Cluster()
    if not (cluster.scheduler or cluster.scheduler_file or (cluster == Cluster() and callers_client())):
        raise FabcError("a submitted job needs a cluster that outlives this process: give its scheduler")
    steps = read_config(config)
    folder = _status_folder(steps)
    with connect(cluster) as client:
        with hold(folder, SUBMITTED, _title(steps)) as lease:
            check_workers(client, [folder / lease.claim.key, *_existing_inputs(steps)])
            lease.status.state = "queued"
        _launch(client, steps, folder, lease.status.ticket)
    return folder.url


def _title(steps: Sequence[Step]) -> str:
    return ", ".join(step.command for step in steps)


def _status_folder(steps: Sequence[Step]) -> Folder:
    """The last step's output if it is an archive job. Otherwise a folder beside its output or its store."""
    last = steps[-1]
    if folders := last.paths(Role.STATUS):
        return Folder.at(folders[0])
    return Folder(f"{last.settings.get('out') or last.paths(Role.INPUT)[0]}.job")


def _existing_inputs(steps: Sequence[Step]) -> list[str]:
    """What the steps read, less what they make themselves."""
    inputs: list[str] = []
    made: set[str] = set()
    for step in steps:
        made.update(f"{path}/" for path in step.paths(Role.OUTPUT))
        inputs += [path for path in step.paths(Role.INPUT) if not f"{path}/".startswith(tuple(made))]
    return inputs


def _launch(client: Client, steps: Sequence[Step], folder: Folder, ticket: str) -> None:
    """Submit the coordinator, and stay until it has started or, on a busy cluster, is surely queued."""
    from distributed import fire_and_forget

    before = latest_claim(folder, SUBMITTED)
    # In a partial, so that Dask does not look for keys among the settings.
    task = partial(_coordinate, steps, folder, ticket, before.number)
    future = client.submit(task, key=f"coordinate-{uuid.uuid4().hex}")
    fire_and_forget(future)
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline and not folder.exists(before.successor.key):
        if future.done():
            future.result()
            break
        time.sleep(0.1)


def _coordinate(steps: Sequence[Step], folder: Folder, ticket: str, launched_after: int) -> None:
    """Run the steps that are left. If its worker is lost, Dask runs this again on another."""
    from distributed import Reschedule, get_client, get_worker, secede

    secede()  # Frees this thread's place, which may be the cluster's only one.
    latest = latest_claim(folder, SUBMITTED)
    earlier = latest.read() or Status("", ticket)
    if earlier.ticket != ticket or folder.exists(cancel_key(ticket)):
        return
    if latest.number > launched_after:
        # Dask gives up on a task whose workers have died a few times, so go on as a new one.
        _launch(get_client(), steps, folder, ticket)
        return
    try:
        with hold(folder, SUBMITTED, _title(steps), ticket) as lease, watched_by(lease):
            status, (finished, failed) = lease.status, earlier.checkpoint
            status.checkpoint, status.failed = earlier.checkpoint, failed
            for number, step in enumerate(steps[finished:], finished + 1):
                lease.begin(step.command, None)
                step.run(load=False)
                status.checkpoint = (number, status.failed)
                lease.beat()
    except Exception as error:
        leaving = get_worker().status.name in ("closing", "closed")
        # The coordinator before this one may be cut off from the scheduler, and not know it yet.
        if leaving or (isinstance(error, BusyError) and not folder.exists(latest.successor.key)):
            raise Reschedule from error
        raise
