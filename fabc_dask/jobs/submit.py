"""Hand a configured job to a running cluster, where one task coordinates it."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from fabc_dask.errors import FabcError
from fabc_dask.jobs.run import Step, read_config
from fabc_dask.runtime.batch.lease import SUBMITTED, BusyError, cancel_key, hold, latest_claim
from fabc_dask.runtime.batch.state import Status
from fabc_dask.runtime.cluster import Cluster, callers_client, check_workers, connect
from fabc_dask.store.folder import Folder, absolute

if TYPE_CHECKING:
    from distributed import Client

# The setting that names each archive job's output. Its status is kept there.
OUTPUTS = {"segment": "out", "measure": "out", "ingest": "store", "features": "store"}
INPUTS = ("source", "inputs", "labels", "masks", "photographs", "fovs", "store", "stores", "model")
START_SECONDS = 10


def submit(config: str | os.PathLike[str], *, cluster: Cluster | None = None) -> str:
    """Start the steps of a TOML file on a running cluster, and return the folder to give to `status`.

    The job needs nothing more from this process.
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
    if last.command in OUTPUTS:
        return Folder.at(last.settings[OUTPUTS[last.command]])
    beside = next(_paths(last, ("out", "store", "stores")))
    return Folder(f"{beside}.job")


def _paths(step: Step, names: Sequence[str]) -> Iterator[str]:
    for value in map(step.settings.get, names):
        for path in value if isinstance(value, list | tuple) else [value]:
            if isinstance(path, str | os.PathLike) and (os.path.isabs(path) or "://" in str(path)):
                yield absolute(path)


def _existing_inputs(steps: Sequence[Step]) -> list[str]:
    """What the steps read, less what they make themselves."""
    inputs: list[str] = []
    made: set[str] = set()
    for step in steps:
        made.update(f"{path}/" for path in _paths(step, ["store" if step.command == "ingest" else "out"]))
        inputs += [path for path in _paths(step, INPUTS) if not f"{path}/".startswith(tuple(made))]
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
        with hold(folder, SUBMITTED, _title(steps), ticket) as lease:
            status, (finished, failed) = lease.status, earlier.checkpoint
            status.checkpoint, status.failed = earlier.checkpoint, failed
            for number, step in enumerate(steps[finished:], finished + 1):
                lease.begin(step.command, None)
                step.run(None)
                status.checkpoint = (number, status.failed)
                lease.beat()
    except Exception as error:
        leaving = get_worker().status.name in ("closing", "closed")
        # The coordinator before this one may be cut off from the scheduler, and not know it yet.
        if leaving or (isinstance(error, BusyError) and not folder.exists(latest.successor.key)):
            raise Reschedule from error
        raise
