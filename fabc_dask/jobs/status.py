"""Show a job's progress, rate and failures."""

import time

from fabc_dask.errors import FabcError
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFolder
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import LAPSE_SECONDS, SUBMITTED, WRITING, cancel_key, latest_claim
from fabc_dask.store.state import Status


@command(step=False)
def status(folder: InputFolder) -> Status:
    """The state, progress, rate and failures of the latest job on a folder, from any machine that sees it.

    Parameters
    ----------
    folder : path
        The job's output, or the folder that `submit` named.

    Returns
    -------
    Status

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> fabc_dask.status("results").state
    'finished'
    """
    where = Folder.at(folder)
    jobs = latest_jobs(where)
    for job in jobs:
        silence = time.time() - job.updated
        if job.state == "running" and (job.has_died_here() or silence > LAPSE_SECONDS):
            job.state, job.message = "interrupted", f"no sign of life for {silence:.0f} s"
        if job.state in ("queued", "interrupted") and where.exists(cancel_key(job.ticket)):
            job.state, job.message = "cancelled", ""
    # A submitted job comes first, and its status covers that of its current step.
    running = (job for job in jobs if job.state == "running")
    return next(running, max(jobs, key=lambda job: job.updated))


def latest_jobs(folder: Folder) -> list[Status]:
    jobs = [job for kind in (SUBMITTED, WRITING) if (job := latest_claim(folder, kind).read())]
    if not jobs:
        raise FabcError(f"no job has run on {folder.url}")
    return jobs
