"""The commands on a `dask scheduler` and `dask worker` processes of their own."""

import json

import pytest
from click.testing import CliRunner
from distributed import Client

from fabc_dask import Cluster, load_model, train
from fabc_dask.cli import main
from fabc_dask.runtime.progress import watched_by
from tests.jobs.watcher import Watcher
from tests.loopback import Processes, kill
from tests.phantom import SMALL


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        _, address = processes.scheduler()
        workers = [processes.worker(address) for _ in range(3)]
        with Client(address) as client:
            client.wait_for_workers(3, timeout=90)
        yield address, workers


@pytest.fixture(scope="module")
def on_one_worker(eyes):
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **loopback):
        return train(eyes, method="fabc", parameters=SMALL).digest


def test_every_command_runs_through_the_scheduler(cluster, eyes, on_one_worker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fabc(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--scheduler", cluster[0]])
        assert result.exit_code == 0, result.output
        return result.stdout

    small = [word for name, value in SMALL.items() for word in ("--set", f"{name}={value}")]
    fabc("ingest", eyes.parent / "eyes.csv", "eyes.zarr")
    fabc("train", "eyes.zarr", "--method", "fabc", "--split", "training", "--out", "model.json", *small)
    assert load_model("model.json").digest == on_one_worker
    assert json.loads(fabc("evaluate", "eyes.zarr", "--model", "model.json", "--json"))["auc"] > 0.97
    assert (
        len(
            json.loads(fabc("crossval", "eyes.zarr", "--method", "fabc", "--folds", 2, "--json", *small))[
                "images"
            ]
        )
        == 8
    )
    assert "8 done" in fabc("segment", "eyes.zarr", "--model", "model.json", "--out", "out")


def test_the_model_is_the_same_when_a_worker_is_killed_in_mid_training(cluster, eyes, on_one_worker):
    address, workers = cluster

    with watched_by(Watcher("Boosting", after=5, act=lambda: kill(workers[0]))):
        model = train(eyes, method="fabc", parameters=SMALL, cluster=Cluster(scheduler=address))
    assert workers[0].poll() is not None
    assert model.digest == on_one_worker
