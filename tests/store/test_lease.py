import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from fabc_dask import cancel, status
from fabc_dask.errors import FabcError
from fabc_dask.runtime.progress import progress, report_failure, watched_by
from fabc_dask.store import lease
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import WRITING, BusyError, Claim, hold
from fabc_dask.store.state import Status
from tests.loopback import wait_until


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.0)
    return Folder.at(tmp_path)


def test_of_jobs_that_start_together_one_runs(folder):
    refused = []

    def try_to_run(_):
        try:
            with hold(folder, WRITING, "segment"):
                return bool(wait_until(lambda: len(refused) == 5, 10))
        except BusyError:
            refused.append(True)
            return False

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(try_to_run, range(6))) == 1


@pytest.mark.parametrize("clock_error", [-3600, 0, 3600])
def test_a_silent_job_elsewhere_loses_its_lease_whatever_its_clock_says(folder, clock_error):
    stale = Claim(folder, WRITING, 1)
    silent = Status("segment", "t", machine="elsewhere", updated=time.time() + clock_error)
    folder.write(stale.key, json.dumps(asdict(silent)).encode())
    stale.check()
    with hold(folder, WRITING, "segment"), pytest.raises(BusyError, match="taken over"):
        stale.check()


def test_a_job_that_was_taken_over_stops(folder):
    with hold(folder, WRITING, "segment") as held, watched_by(held), progress("segment", 2) as advance:
        folder.write(held.claim.successor.key, b"")
        with pytest.raises(BusyError):
            wait_until(lambda: advance(0), 10)


def test_status_shows_progress_rate_and_failures(folder):
    with pytest.raises(FabcError, match="no job has run"):
        status(folder.url)
    with hold(folder, WRITING, "segment") as held, watched_by(held), progress("segment", 2000) as advance:
        report_failure("a.png", "the file is empty")
        advance(1500)
        wait_until(lambda: status(folder.url).done)
        text = str(status(folder.url))
    for part in (
        "segment: running",
        "1,500 of 2,000",
        "a second",
        "to go",
        "failed: 1",
        "a.png: the file is",
    ):
        assert part in text
    with pytest.raises(FabcError, match="no job is running"):
        cancel(folder.url)
