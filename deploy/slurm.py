"""Run a configured job on SLURM workers, over TLS. See docs/clusters.md."""

import getpass
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import click
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Client, Status

from fabc_dask import FabcError
from fabc_dask.cli import main as fabc
from fabc_dask.cli.shell import COULD_NOT_RUN, INTERRUPTED
from fabc_dask.settings.steps import read_config

LOGS = "fabc-logs"
POLL_SECONDS = 15
MARGIN_SECONDS = 300
COUNT = click.IntRange(1)


class Job(SLURMJob):
    """A job that sbatch refuses counts as one that has ended. Dask would wait for it for ever."""

    async def start(self) -> None:
        try:
            await super().start()
        except (RuntimeError, OSError) as error:
            click.echo(f"Could not submit a job: {str(error).split('stderr:')[-1].strip()}", err=True)
            self.status = Status.running


def cluster_options(cores: int, gigabytes: int, minutes: int) -> dict[str, Any]:
    margin = min(MARGIN_SECONDS, minutes * 60 // 4)
    return {
        "job_cls": Job,
        "job_name": "fabc",
        "cores": cores,
        "processes": cores,
        "memory": f"{cores * gigabytes}GiB",
        "walltime": str(minutes),
        "log_directory": LOGS,
        "security": True,  # A certificate for this run alone.
        "shared_temp_directory": LOGS,
        "scheduler_options": {"dashboard_address": "127.0.0.1:0"},
        "job_script_prologue": [
            # Numba's cache races on a shared file system, so each job has its own, on its node.
            "scratch=$(mktemp -d) || exit",
            "trap 'rm -rf \"$scratch\"' EXIT",
            'export NUMBA_CACHE_DIR="$scratch/numba" DASK_TEMPORARY_DIRECTORY="$scratch"',
        ],
        "worker_extra_args": [
            "--dashboard-address=127.0.0.1:0",
            # Workers hand over their results and leave before SLURM kills them.
            f"--lifetime={minutes * 60 - margin}s",
            f"--lifetime-stagger={margin // 4}s",
        ],
    }


def ended_jobs(cluster: SLURMCluster) -> list[str]:
    """The cluster's names for its jobs that SLURM no longer lists."""
    jobs = {name: job.job_id for name, job in cluster.workers.copy().items() if job.status == Status.running}
    squeue = ["squeue", "--noheader", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    listed = subprocess.run(squeue, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return [name for name, job_id in jobs.items() if job_id not in listed]


def wait_for_a_worker(cluster: SLURMCluster, client: Client) -> None:
    while True:
        for _ in range(POLL_SECONDS):
            if client.nthreads():
                return
            time.sleep(1)
        with suppress(subprocess.CalledProcessError):  # A busy controller.
            if len(ended_jobs(cluster)) == len(cluster.workers):
                raise FabcError(f"every SLURM job was refused, or ended without a worker: see {LOGS}/")


def replace_ended_jobs(cluster: SLURMCluster, jobs: int, finished: threading.Event) -> None:
    """Dask does not notice that a job of several workers has ended, so ask SLURM."""
    while not finished.wait(POLL_SECONDS):
        try:
            cluster.sync(cluster.scale_down, ended_jobs(cluster))
            cluster.scale(jobs=jobs)
        except subprocess.CalledProcessError as error:  # A busy controller.
            click.echo(f"Could not replace SLURM jobs, and will try again: {error}", err=True)


def run(config: str, jobs: int, options: dict[str, Any]) -> None:
    read_config(config)  # A mistake should not cost a wait in the queue.
    os.makedirs(LOGS, exist_ok=True)
    with SLURMCluster(**options) as cluster, Client(cluster) as client:
        cluster.scale(jobs=jobs)
        click.echo(f"Waiting for SLURM to start the first of {jobs} jobs.", err=True)
        wait_for_a_worker(cluster, client)
        finished = threading.Event()
        replacing = threading.Thread(target=replace_ended_jobs, args=(cluster, jobs, finished))
        replacing.start()
        try:
            fabc(["run", "--", config])  # It uses the open client, and exits with the job's status.
        finally:
            finished.set()
            replacing.join()


@click.command(context_settings={"show_default": True})
@click.argument("config")
@click.option("--jobs", type=COUNT, default=4, help="SLURM jobs to keep queued or running.")
@click.option("--cores", type=COUNT, default=8, help="Single-threaded workers in each job.")
@click.option("--gigabytes", type=COUNT, default=2, help="Memory for each worker.")
@click.option("--minutes", type=COUNT, default=60, help="Each job's wall time.")
@click.option("--queue", help="The SLURM partition.")
@click.option("--account", help="The account to charge.")
@click.option("--interface", help="The network interface that the nodes share, such as ib0.")
def main(config: str, jobs: int, cores: int, gigabytes: int, minutes: int, **site: str | None) -> None:
    """Do `fabc run CONFIG` on SLURM workers, and replace those that end."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that scancel takes the workers too.
    try:
        run(config, jobs, cluster_options(cores, gigabytes, minutes) | site)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:  # dask-jobqueue raises many kinds. Status 1 would say that the job ran.
        click.echo(f"Error: {error}", err=True)
        sys.exit(COULD_NOT_RUN)


if __name__ == "__main__":
    main()
