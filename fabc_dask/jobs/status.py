"""Follow or cancel the job on a folder, from any machine that can see the folder."""

from __future__ import annotations

import os
import time

from fabc_dask.errors import FabcError
from fabc_dask.runtime.batch.lease import LAPSE_SECONDS, SUBMITTED, WRITING, cancel_key, latest_claim
from fabc_dask.runtime.batch.state import Status
from fabc_dask.store.folder import Folder

__all__ = ["Status", "cancel", "status"]

UNFINISHED = ("queued", "running")


def status(folder: str | os.PathLike[str]) -> Status:
    """The state, progress, rate and failures of the latest job on `folder`."""
    where = Folder.at(folder)
    jobs = _latest_jobs(where)
    for job in jobs:
        silence = time.time() - job.updated
        if job.state == "running" and (job.has_died_here() or silence > LAPSE_SECONDS):
            job.state, job.message = "interrupted", f"no sign of life for {silence:.0f} s"
        if job.state in ("queued", "interrupted") and where.exists(cancel_key(job.ticket)):
            job.state, job.message = "cancelled", ""
    # A submitted job comes first, and its status covers that of its current step.
    running = (job for job in jobs if job.state == "running")
    return next(running, max(jobs, key=lambda job: job.updated))


def cancel(folder: str | os.PathLike[str]) -> None:
    """Ask the job on `folder` to stop. Finished images are kept, and the same command resumes it."""
    where = Folder.at(folder)
    unfinished = [job for job in _latest_jobs(where) if job.state in UNFINISHED]
    if not unfinished:
        raise FabcError(f"no job is running on {where.url}")
    for job in unfinished:
        where.write(cancel_key(job.ticket), b"")


def _latest_jobs(folder: Folder) -> list[Status]:
    jobs = [job for kind in (SUBMITTED, WRITING) if (job := latest_claim(folder, kind).read())]
    if not jobs:
        raise FabcError(f"no job has run on {folder.url}")
    return jobs
