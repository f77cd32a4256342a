"""Find or start the cluster that a job runs on."""

from __future__ import annotations

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from fabc_dask.errors import FabcError
from fabc_dask.runtime.progress import logger

if TYPE_CHECKING:
    from distributed import Client

WORKER_BYTES = 2**30
SCHEDULER_FILE_SECONDS = 10
PATHS_CHECKED = 100
ZARR_THREADS = 2
FEW_THREADS = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    "ZARR_THREADING__MAX_WORKERS": str(ZARR_THREADS),
}
# Dask tells glibc to hand freed memory back at once, and then every plane of every image faults in afresh.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
# Dask's own timers would take a twentieth of the cores that the workers need.
QUIET = {
    "worker.profile.enabled": False,
    "worker.memory.monitor-interval": "1s",
    "admin.tick.interval": "500ms",
    "admin.system-monitor.interval": "5s",
}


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
def connect(cluster: Cluster | None = None, *, paths: Sequence[str] = ()) -> Iterator[Client]:
    """Yield a client of `cluster`, whose workers have this package and can see `paths`.

    Without one, that is the caller's own client, or else threads in this process, which unlike
    processes need no `__main__` guard in the calling script.
    """
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        # For workers in this process. More BLAS threads would add in another order, and change a model.
        stack.enter_context(threadpool_limits(1))
        if cluster in (None, Cluster()) and (client := callers_client()) is not None:
            check_workers(client, paths)
        elif cluster is not None and (cluster.scheduler or cluster.scheduler_file):
            client = stack.enter_context(_reach(cluster))
            check_workers(client, paths)
        else:
            client = stack.enter_context(_start(cluster))
        try:
            yield client
        except (CancelledError, OSError) as error:
            if client.status == "running" and getattr(error, "reason", "") != "scheduler-connection-lost":
                raise
            raise FabcError("lost the scheduler: run the same command again") from error


def _reach(cluster: Cluster) -> Client:
    from distributed import Client

    deadline = time.monotonic() + SCHEDULER_FILE_SECONDS
    while cluster.scheduler_file and not os.path.exists(cluster.scheduler_file):  # Dask would wait for ever.
        if time.monotonic() > deadline:
            raise FabcError(f"the scheduler file {cluster.scheduler_file} does not exist")
        time.sleep(0.1)
    try:
        return Client(cluster.scheduler, scheduler_file=cluster.scheduler_file)
    except Exception as error:  # A bad address, file or certificate each raise another kind.
        remote = cluster.scheduler or cluster.scheduler_file
        no_certificate = "ssl_context" in str(error)
        cause = (
            "no TLS certificate is set up: point DASK_CONFIG at the cluster's dask.yaml"
            if no_certificate
            else error
        )
        raise FabcError(f"cannot reach the scheduler at {remote}: {cause}") from error


@contextmanager
def _start(cluster: Cluster | None) -> Iterator[Client]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    workers = (cluster and cluster.workers) or max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES))
    processes = {"memory_limit": MEMORY_LIMIT // workers, "env": FEW_THREADS, "preload": [__name__]}
    settings = {f"nanny.pre-spawn-environ.{name}": value for name, value in KEEP_MEMORY.items()}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in (QUIET | settings).items()}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=cluster is not None,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,  # A task's error reaches the client anyway.
            **({"memory_limit": 0} if cluster is None else processes),
        ) as local,
        Client(local) as client,
    ):
        yield client


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker process. Ctrl-C is for the client, which then closes them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def check_workers(client: Client, paths: Sequence[str]) -> None:
    """Name the workers that cannot do the job, and keep the others' libraries to few threads."""
    version, caller = package_version(), os.getpid()

    def examine(paths: Sequence[str]) -> str:  # Nested, so that it is sent whole to a worker without us.
        try:
            from fabc_dask.runtime import cluster
        except ImportError as error:
            return f"cannot import fabc-dask ({error})"
        if os.getpid() != caller:
            cluster.limit_threads()
        return cluster.describe_mismatch(version, paths)

    try:
        answers = client.run(examine, list(paths[:PATHS_CHECKED]), on_error="return")
        problems = {f"worker {address}": answer for address, answer in answers.items()}
        problems["the scheduler"] = client.run_on_scheduler(examine, [])
    except OSError as error:
        raise FabcError(f"lost the scheduler: run the same command again ({error})") from error
    # An OSError comes from a worker that has just left.
    named = [f"{who} {what}" for who, what in problems.items() if what and not isinstance(what, OSError)]
    if named:
        raise FabcError("; ".join(named[:5]) + (f"; and {len(named) - 5} more" if len(named) > 5 else ""))
    if not answers:
        logger.warning("the cluster has no workers yet: waiting for them")


@cache
def package_version() -> str:
    from importlib.metadata import version

    return version("fabc-dask")


def describe_mismatch(version: str, paths: Sequence[str]) -> str:
    """Why this process cannot work for a client that has `version` and sees `paths`. Empty if it can."""
    from fabc_dask.store import files

    if package_version() != version:
        return f"has fabc-dask {package_version()}, not {version}"
    for path in map(files.absolute, paths):
        try:
            error = (item := files.describe(path)).kind == "broken" and item.error
        except Exception as failure:
            error = str(failure)
        if error:
            return f"cannot see {files.printable(path)} ({error})"
    return ""


def limit_threads() -> None:
    """Dask supplies the parallelism, but limits only BLAS and OpenMP, and only under a nanny."""
    from threadpoolctl import threadpool_limits

    os.environ.update(FEW_THREADS)
    threadpool_limits(1)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(1)
    if "zarr" in sys.modules:
        sys.modules["zarr"].config.set({"threading.max_workers": ZARR_THREADS})
