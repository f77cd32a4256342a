"""The booster against its peers, on FABC's real samples. Every time includes binning."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, Future, wait

from benchmarks import peers
from benchmarks.table import Figure
from benchmarks.yardstick import median_seconds, seconds
from fabc_dask.boosting.adaboost import fit_adaboost
from fabc_dask.boosting.executor import Executor, SerialExecutor
from fabc_dask.boosting.shards import bin_samples
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.sampling import InProportion
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.executor import DaskExecutor
from fabc_dask.runtime.labelled import ClusterTraining
from fabc_dask.runtime.selection import select_labelled

LAYOUTS = ("row", "col")


def _draw(client: Client, store: Path, split: str, chooser: InProportion) -> list[Future]:
    training = ClusterTraining(client, select_labelled(store, split), [()], chooser.images)
    return training.sample(make_method("fabc", {}), chooser)


def _boost(executor: Executor, parts: list, held_out: list) -> None:
    fit_adaboost(bin_samples(executor, parts), held_out, rounds=peers.ROUNDS)


def _pooled(parts: list) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([part.values for part in parts]), np.concatenate([part.labels for part in parts])


def _against(work: str, ours: float, theirs: dict[str, float], target: float) -> Figure:
    times = ", ".join(f"{name} {time:.1f} s" for name, time in theirs.items())
    return Figure(work, min(theirs.values()) / ours, "x", at_least=target, detail=f"{ours:.2f} s; {times}")


def one_model(store: Path) -> Iterator[Figure]:
    with connect(Cluster(workers=2)) as client:
        futures = _draw(client, store, "training", InProportion(789_914, 20))
        parts = client.gather(futures)
        ours = median_seconds(partial(_boost, DaskExecutor(client), futures, [()]), 3)

        def spread(field: str) -> da.Array:
            """The peers start, as we do, from samples that are on the workers."""
            blocks = zip(client.map(attrgetter(field), futures), map(attrgetter(field), parts), strict=True)
            return da.concatenate(
                [da.from_delayed(block, like.shape, like.dtype) for block, like in blocks]
            ).persist()

        arrays = spread("values"), spread("labels")
        wait(arrays)
        theirs = {
            "LightGBM": min(
                median_seconds(partial(peers.fit_dask_lightgbm, client, *arrays, way), 1) for way in LAYOUTS
            ),
            "XGBoost": median_seconds(partial(peers.fit_dask_xgboost, client, *arrays), 1),
        }
    yield _against("100 stumps, two workers", ours, theirs, 2)

    values, labels = _pooled(parts)
    ours = median_seconds(partial(_boost, SerialExecutor(), parts, [()]), 3)
    theirs = {
        "LightGBM": min(seconds(partial(peers.fit_lightgbm, values, labels, 1, way)) for way in LAYOUTS),
        "XGBoost": seconds(partial(peers.fit_xgboost, values, labels, 1)),
    }
    yield _against("100 stumps, one core", ours, theirs, 4)


def forty_folds(store: Path, peer_fits: int) -> Iterator[Figure]:
    """LightGBM's time is that of `peer_fits` of the folds, scaled to 40."""
    with connect(Cluster(workers=2)) as client:
        futures = _draw(client, store, "all", InProportion(864_697, 39))
        _boost(DaskExecutor(client), futures[:2], [()])
        ours = seconds(partial(_boost, DaskExecutor(client), futures, [[image] for image in range(40)]))
        parts = client.gather(futures)

    def fit_without(image: int, layout: str) -> float:
        return seconds(partial(peers.fit_lightgbm, *_pooled(parts[:image] + parts[image + 1 :]), 2, layout))

    layout = min(LAYOUTS, key=partial(fit_without, 0))
    theirs = sum(fit_without(image, layout) for image in range(peer_fits)) * 40 / peer_fits
    yield _against("Boosting 40 folds, two cores", ours, {f"LightGBM ({peer_fits} fits timed)": theirs}, 8)
