import numpy as np
import pytest
from dask.sizeof import sizeof
from distributed import Client

from benchmarks.traffic import bytes_in_a_round, small_workers
from fabc_dask import FabcError, train
from fabc_dask.boosting.adaboost import fit_adaboost
from fabc_dask.boosting.executor import SerialExecutor
from fabc_dask.boosting.shards import bin_samples
from fabc_dask.runtime import memory
from fabc_dask.runtime.executor import DaskExecutor, send
from fabc_dask.runtime.memory import MemoryWatch
from tests.boosting.samples import draw_groups
from tests.phantom import SMALL

PARTS = draw_groups(0, groups=32, size=60)


def votes(samples, **options):
    return fit_adaboost(samples, rounds=5, **options)[0].votes


def test_many_workers_sum_in_a_tree_to_the_same_model_at_no_more_traffic():
    expected = votes(bin_samples(SerialExecutor(), PARTS))
    with small_workers(32) as client:
        executor, parts = DaskExecutor(client, MemoryWatch(client)), [send(client, part) for part in PARTS]
        traffic = {count: bytes_in_a_round(executor, parts[:count]) for count in (4, 12, 32)}
        assert traffic[32] < 1.02 * traffic[12] < traffic[4] / 2
        samples = bin_samples(executor, parts)
        np.testing.assert_array_equal(votes(samples), expected)

        def lose_the_root(_):
            if len(client.nthreads()) == 32:
                [root] = client.who_has(samples.shards[:1])[samples.shards[0].key]
                client.retire_workers([root], close_workers=True)

        np.testing.assert_array_equal(votes(samples, on_round=lose_the_root), expected)


@pytest.mark.parametrize("folds", [1, 30])
def test_a_shard_reports_before_the_rounds_all_that_it_will_hold(folds):
    samples = bin_samples(SerialExecutor(), PARTS, folds=folds)
    [shard], reported = samples.shards, sizeof(samples.shards[0])
    fit_adaboost(samples, [[group] for group in range(folds)], rounds=2)
    held = [*vars(shard).values(), *vars(shard.state).values()]
    real = sum({id(each): each.nbytes for each in held if isinstance(each, np.ndarray)}.values())
    assert real <= reported < 1.2 * real


def test_shards_that_lose_their_state_in_every_round_end_the_run():
    samples = bin_samples(SerialExecutor(), PARTS)
    with pytest.raises(MemoryError):
        fit_adaboost(samples, rounds=50, on_round=lambda _: setattr(samples.shards[0], "position", None))


def test_training_on_paused_workers_stops_and_says_how_much_it_needs(eyes, monkeypatch):
    monkeypatch.setattr(memory, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(memory, "STUCK_SECONDS", 0.3)
    options = {"processes": False, "n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        Client(memory_limit="50 MB", protocol="tcp://", silence_logs=50, **options),
        pytest.raises(FabcError, match=r"needs about 0\.\d GB for each of 1 workers, not 0\.05 GB"),
    ):
        train(eyes, method="fabc", parameters=SMALL)
