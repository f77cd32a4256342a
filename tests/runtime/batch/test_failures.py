"""Real processes, really killed."""

import json
import os
import signal
import subprocess

import pytest
from distributed import Client, LocalCluster

from fabc_dask import cancel, status
from fabc_dask.errors import FabcError
from fabc_dask.runtime.cluster import Cluster
from tests.loopback import kill, wait_until
from tests.runtime.batch import fakes
from tests.runtime.batch.fakes import assert_complete, draw, draw_archive, run

IMAGES = 60
SECONDS = 0.1


@pytest.fixture
def masks(tmp_path):
    return draw_archive(tmp_path / "archive", IMAGES)


@pytest.fixture
def paths(tmp_path, masks):
    return tmp_path / "archive", tmp_path / "out"


def written(out):
    return len(list(out.glob("masks/*/*.png")))


def wait_for_more(out):
    before = written(out)
    wait_until(lambda: written(out) > before + 2)


def recorded(out):
    records = sorted(out.glob("fabc-job/results/*"))
    return [json.loads(line).get("status") for record in records for line in record.read_text().splitlines()]


def test_a_job_is_finished_after_ctrl_c_kill_and_cancel(paths, masks, processes):
    _, out = paths
    job = processes.segment(*paths, workers=1, seconds=3 * SECONDS)
    wait_for_more(out)
    with pytest.raises(FabcError, match=f"another job is writing .* process {job.pid}"):
        run(*paths)
    os.killpg(job.pid, signal.SIGINT)
    assert job.communicate()[1].count("Traceback") == 0
    assert (job.returncode, status(out).state) == (130, "interrupted")
    assert "ok" in recorded(out)

    job = processes.segment(*paths, workers=1, seconds=3 * SECONDS)
    wait_for_more(out)
    assert status(out).state == "running"
    kill(job)
    assert status(out).state == "interrupted"

    job = processes.segment(*paths, workers=1, seconds=3 * SECONDS)
    wait_for_more(out)
    cancel(out)
    assert "cancelled" in job.communicate()[1]
    assert (job.returncode, status(out).state) == (2, "cancelled")

    run(*paths)
    assert_complete(out, masks)
    assert recorded(out).count("ok") == IMAGES
    assert status(out).state == "finished"


def test_a_lost_scheduler_stops_the_job_and_lost_workers_do_not(paths, masks, processes):
    archive, out = paths
    relative = [os.path.relpath(path, processes.folder) for path in paths]
    scheduler, address = processes.scheduler()
    worker = processes.worker(address)
    job = processes.segment(archive, out, scheduler=address, seconds=SECONDS)
    wait_for_more(out)
    kill(scheduler)
    assert "lost the scheduler" in job.communicate(timeout=25)[1]
    assert job.returncode == 2
    kill(worker)

    # With no failure allowed, Dask blames every task that a dying worker has.
    _, address = processes.scheduler(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"})
    job = processes.segment(*relative, scheduler=address, seconds=SECONDS)
    for _ in range(2):
        worker = processes.worker(address)
        wait_for_more(out)
        kill(worker)
    processes.worker(address)
    assert job.wait() == 0, job.stderr.read()
    assert_complete(out, masks)
    assert "failed" not in recorded(out)


def test_only_the_file_that_kills_workers_is_blamed(tmp_path, processes):
    masks = draw_archive(tmp_path / "archive", 5)
    draw(tmp_path / "archive/0/killer.png", act=fakes.KILL_WORKER)
    _, address = processes.scheduler(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"})
    processes.worker(address, nanny=True)
    table = run(tmp_path / "archive", tmp_path / "out", cluster=Cluster(scheduler=address)).set_index(
        "source"
    )
    assert table["status"].to_dict() == {**dict.fromkeys(masks, "ok"), "0/killer.png": "failed"}
    assert "died while working on it alone" in table["error"]["0/killer.png"]


def test_a_lone_file_that_crashed_the_job_gets_its_row_next_time(tmp_path, processes):
    draw(tmp_path / "crash.png", act=fakes.CRASH)
    codes = [processes.segment(tmp_path / "crash.png", tmp_path / "out").wait() for _ in range(2)]
    assert codes == [-signal.SIGSEGV, 1]


def test_a_full_disk_stops_the_job_and_fails_no_image(paths, masks, processes):
    _, out = paths
    out.mkdir()
    if subprocess.run(
        ["sh", "-c", 'mount -t tmpfs -o size=300k none "$0"', out], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        job = processes.segment(*paths, workers=1)
        assert "No space left on device" in job.communicate()[1]
        assert job.returncode == 2
        assert written(out) > 0
        assert "failed" not in recorded(out)
        subprocess.run(["mount", "-o", "remount,size=20m", out], check=True)
        run(*paths)
        assert_complete(out, masks)
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


def test_the_callers_client_is_used_in_batches(tmp_path):
    masks = draw_archive(tmp_path / "archive", 120)
    local = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with Client(**local, protocol="tcp://", host="127.0.0.1") as client:
        run(tmp_path / "archive", tmp_path / "out")
        assert 0 < client.cluster.scheduler.task_prefixes["run_batch"].state_counts["memory"] < 100
        wait_until(lambda: not client.cluster.scheduler.tasks)
    assert_complete(tmp_path / "out", masks)


def test_an_adaptive_cluster_grows(paths, masks, quick):
    local = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**local, protocol="tcp://", host="127.0.0.1") as cluster, Client(cluster):
        adaptive = cluster.adapt(minimum=1, maximum=8, interval="100ms")
        run(*paths, fakes.FakeModel(seconds=0.4))
        assert max(step.get("n", 0) for _, step in adaptive.log) > 2
    assert_complete(paths[1], masks)
