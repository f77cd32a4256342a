import pytest
from distributed import Client

from fabc_dask.errors import FabcError
from fabc_dask.runtime import cluster
from fabc_dask.runtime.cluster import Cluster, connect


def test_a_missing_scheduler_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SCHEDULER_FILE_SECONDS", 0)
    missing = Cluster(scheduler_file=str(tmp_path / "absent.json"))
    with pytest.raises(FabcError, match=r"absent\.json does not exist"), connect(missing):
        pass


def test_local_workers_keep_their_libraries_to_few_threads():
    def threads():
        import cv2
        import zarr

        return cv2.getNumThreads(), zarr.config.get("threading.max_workers")

    with connect(Cluster(workers=1)) as client:
        assert client.submit(threads).result() == (1, 2)


def test_workers_that_cannot_do_the_job_are_named(tmp_path, processes):
    (tmp_path / "lacking/fabc_dask").mkdir(parents=True)
    (tmp_path / "lacking/fabc_dask/__init__.py").write_text("raise ImportError('not installed')")
    (tmp_path / "older/fabc_dask-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "older/fabc_dask-0.0.1.dist-info/METADATA").write_text("Name: fabc-dask\nVersion: 0.0.1\n")
    _, address = processes.scheduler()
    for path in ("lacking", "older", "sound"):
        processes.worker(address, env={"PYTHONPATH": str(tmp_path / path)})
    with Client(address) as client:
        client.wait_for_workers(3)
    with (
        pytest.raises(FabcError) as refusal,
        connect(Cluster(scheduler=address), paths=[str(tmp_path / "x")]),
    ):
        pass
    for cause in ("cannot import fabc-dask", "has fabc-dask 0.0.1, not", f"cannot see {tmp_path}/x"):
        assert refusal.match(rf"worker tcp://127.0.0.1:\d+ {cause}")
