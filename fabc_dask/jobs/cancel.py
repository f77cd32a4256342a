"""Stop a job. What it has finished is kept."""

from fabc_dask.errors import FabcError
from fabc_dask.jobs.status import latest_jobs
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFolder
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import cancel_key

UNFINISHED = ("queued", "running")


@command(says=lambda _, given: f"Asked the job on {given['folder']} to stop.", step=False)
def cancel(folder: InputFolder) -> None:
    """Ask the job on a folder to stop. Finished images are kept, and the same command resumes it.

    Parameters
    ----------
    folder : path
        The job's output, or the folder that `submit` named.

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> fabc_dask.cancel("results")
    Traceback (most recent call last):
    fabc_dask.errors.FabcError: no job is running on ...results
    """
    where = Folder.at(folder)
    unfinished = [job for job in latest_jobs(where) if job.state in UNFINISHED]
    if not unfinished:
        raise FabcError(f"no job is running on {where.url}")
    for job in unfinished:
        where.write(cancel_key(job.ticket), b"")
