import pytest
from distributed import Client

from fabc_dask import cancel, status
from fabc_dask.errors import FabcError
from fabc_dask.jobs import submit as submitting
from fabc_dask.runtime.cluster import Cluster
from tests.loopback import kill, wait_until
from tests.runtime.batch.fakes import FakeModel, FakeStep, assert_complete, draw_archive
from tests.runtime.batch.test_failures import wait_for_more


def test_a_submitted_job_outlives_its_client_and_coordinators_and_can_be_cancelled(
    tmp_path, processes, monkeypatch
):
    masks, out = draw_archive(tmp_path / "archive", 90), tmp_path / "out"
    (tmp_path / "first/empty.png").parent.mkdir()
    (tmp_path / "first/empty.png").touch()
    steps = [
        FakeStep(
            "segment", {"inputs": [str(tmp_path / "first")], "out": str(tmp_path / "first-out")}, FakeModel()
        ),
        FakeStep("segment", {"inputs": [str(tmp_path / "archive")], "out": str(out)}, FakeModel(seconds=0.1)),
    ]
    monkeypatch.setattr(submitting, "read_config", lambda _: steps)
    # Dask alone would give the coordinator up at its second death.
    _, address = processes.scheduler(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"})
    worker, cluster = processes.worker(address), Cluster(scheduler=address)

    assert submitting.submit("job.toml", cluster=cluster) == str(out)
    wait_for_more(out)
    with pytest.raises(FabcError, match="another job"):
        submitting.submit("job.toml", cluster=cluster)
    for _ in range(2):
        kill(worker)
        worker = processes.worker(address)
        wait_for_more(out)
    assert (status(out).state, status(out).failed) == ("running", 1)
    assert len(list(tmp_path.glob("first-out/fabc-job/leases/*"))) == 1

    cancel(out)
    wait_until(lambda: status(out).state == "cancelled")
    assert not (out / "results.csv").exists()

    submitting.submit("job.toml", cluster=cluster)
    wait_until(lambda: status(out).state not in ("queued", "running"))
    assert status(out).state == "finished"
    assert_complete(out, masks)
    with Client(address) as client:
        wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


def test_a_job_cannot_be_submitted_to_a_cluster_that_ends_with_the_command():
    with pytest.raises(FabcError, match="outlives"):
        submitting.submit("job.toml", cluster=Cluster(workers=2))
