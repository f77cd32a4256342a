"""Find or start the cluster that a job runs on."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fabc_dask.errors import FabcError

if TYPE_CHECKING:
    from distributed import Client

WORKER_BYTES = 2**30


@dataclass(frozen=True)
class Cluster:
    """Where a job runs: on `workers` new processes, or through a running scheduler.

    With nothing set, there is one process for each core that has a gigabyte of memory.
    """

    workers: int | None = None
    scheduler: str | None = None
    scheduler_file: str | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.workers, self.scheduler, self.scheduler_file)) > 1:
            raise FabcError("give only one of workers, scheduler and scheduler file")
        if self.workers is not None and self.workers < 1:
            raise FabcError(f"workers must be at least 1, not {self.workers}")


def callers_client() -> Client | None:
    """The client that the calling program has open, if any."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        return None


def is_unspecified(cluster: Cluster | None) -> bool:
    """Whether nobody chose a cluster, so that a small job may as well run in this process."""
    return cluster in (None, Cluster()) and callers_client() is None


@contextmanager
def connect(cluster: Cluster | None = None) -> Iterator[Client]:
    """Yield a client of `cluster`.

    Without one, that is the caller's own client, or else threads in this process, which unlike
    processes need no `__main__` guard in the calling script.
    """
    if cluster is None and (client := callers_client()) is not None:
        yield client
        return
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    with ExitStack() as stack:
        if cluster is not None and (remote := cluster.scheduler or cluster.scheduler_file):
            try:
                client = Client(cluster.scheduler, scheduler_file=cluster.scheduler_file)
            except (OSError, ValueError) as error:
                raise FabcError(f"cannot reach the scheduler at {remote}: {error}") from error
        else:
            allotted = max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES))
            workers = (cluster and cluster.workers) or allotted
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=cluster is not None,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                memory_limit=MEMORY_LIMIT // workers if cluster is not None else 0,
                silence_logs=logging.ERROR,
            )
            client = Client(stack.enter_context(local))
        yield stack.enter_context(client)
