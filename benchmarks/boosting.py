"""The booster against its peers, on FABC's real samples. Every time includes binning.

Beside each ratio stands the widest gap in AUC or accuracy between the two sides, on held-out samples.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Future, wait

from benchmarks import peers
from benchmarks.table import Figure
from fabc_dask.boosting.adaboost import fit_adaboost
from fabc_dask.boosting.executor import Executor, SerialExecutor
from fabc_dask.boosting.shards import bin_samples
from fabc_dask.methods.registry import make_method
from fabc_dask.methods.sampling import InProportion
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.images import open_labelled
from fabc_dask.runtime.study import ClusterStudy, open_study
from fabc_dask.scoring.roc import roc

LAYOUTS = ("row", "col")
ONE_MODEL, FORTY_FOLDS, HELD_OUT = (
    InProportion(789_914, 20),
    InProportion(864_697, 39),
    InProportion(200_000, 20),
)
SAME_ACCURACY = 0.005


class Timed(NamedTuple):
    seconds: float
    result: Any


def _timed(*ways: Callable[[], Any]) -> Timed:
    """The quickest of some ways to do one thing."""
    runs = []
    for way in ways:
        start, result = time.perf_counter(), way()
        runs.append(Timed(time.perf_counter() - start, result))
    return min(runs, key=attrgetter("seconds"))


def _draw(study: ClusterStudy, store: Path, split: str, chooser: InProportion) -> list[Future]:
    training = study.training(open_labelled(store, split), [()], chooser.images)
    return training.sample(make_method("fabc", {}), chooser)


def _boost(executor: Executor, parts: list, held_out: list) -> list[peers.Margins]:
    samples = bin_samples(executor, parts, folds=len(held_out))
    models = fit_adaboost(samples, held_out, rounds=peers.ROUNDS)
    return [lambda values, model=model: model.margin(values.T) for model in models]


def _pooled(parts: list) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([part.values for part in parts]), np.concatenate([part.labels for part in parts])


def _against(
    work: str,
    ours: Timed,
    theirs: dict[str, Timed],
    target: float,
    tests: list[tuple[np.ndarray, np.ndarray]],
) -> Iterator[Figure]:
    """Each side's result has a model for each of `tests`."""
    times = ", ".join(f"{name} {run.seconds:.1f} s" for name, run in theirs.items())
    ratio = min(run.seconds for run in theirs.values()) / ours.seconds
    yield Figure(work, ratio, "x", at_least=target, detail=f"{ours.seconds:.2f} s; {times}")
    labels, scores = np.concatenate([labels for _, labels in tests]), {}
    for name, run in {"ours": ours, **theirs}.items():
        margins = np.concatenate(
            [model(values) for model, (values, _) in zip(run.result, tests, strict=False)]
        )
        scores[name] = np.array([roc(margins, labels).area, np.mean((margins > 0) == labels)])
    gap = max(abs(each - scores["ours"]).max() for each in scores.values())
    detail = ", ".join(f"{name} {auc:.4f} and {accuracy:.4f}" for name, (auc, accuracy) in scores.items())
    yield Figure("  gap in AUC or accuracy", 100 * gap, "points", at_most=100 * SAME_ACCURACY, detail=detail)


def one_model(store: Path) -> Iterator[Figure]:
    with open_study([], Cluster(workers=2)) as study:
        executor, client = study.executor, study.executor.client
        tests = [_pooled(client.gather(_draw(study, store, "test", HELD_OUT)))]
        futures = _draw(study, store, "training", ONE_MODEL)
        parts = client.gather(futures)
        # Both sides get the better of two runs, so that neither is charged for warming up.
        ours = _timed(*[partial(_boost, executor, futures, [()])] * 2)

        def spread(field: str) -> da.Array:
            """The peers start, as we do, from samples that are on the workers."""
            blocks = zip(client.map(attrgetter(field), futures), map(attrgetter(field), parts), strict=True)
            return da.concatenate(
                [da.from_delayed(block, like.shape, like.dtype) for block, like in blocks]
            ).persist()

        arrays = spread("values"), spread("labels")
        wait(arrays)
        for library in ("lightgbm", "xgboost.dask"):
            client.run(lambda name: bool(import_module(name)), library)
        theirs = {
            "LightGBM": _timed(
                *(lambda way=way: [peers.fit_dask_lightgbm(client, *arrays, way)] for way in LAYOUTS)
            ),
            "XGBoost": _timed(*[lambda: [peers.fit_dask_xgboost(client, *arrays)]] * 2),
        }
    yield from _against("100 stumps, two workers", ours, theirs, 2, tests)

    values, labels = _pooled(parts)

    def lightgbm(layout: str) -> list[peers.Margins]:
        return [peers.fit_lightgbm(peers.bin_for_lightgbm(values, labels, 1, layout), 1, layout)]

    ours = _timed(*[partial(_boost, SerialExecutor(), parts, [()])] * 2)
    theirs = {
        "LightGBM": _timed(*(partial(lightgbm, layout) for layout in LAYOUTS)),
        "XGBoost": _timed(*[lambda: [peers.fit_xgboost(values, labels, 1)]] * 2),
    }
    yield from _against("100 stumps, one core", ours, theirs, 4, tests)


def forty_folds(store: Path, peer_fits: int) -> Iterator[Figure]:
    """LightGBM bins once, and fits subsets. The time of `peer_fits` of its folds is scaled to 40."""
    with open_study([], Cluster(workers=2)) as study:
        futures = _draw(study, store, "all", FORTY_FOLDS)
        _boost(study.executor, futures[:2], [()])
        ours = _timed(partial(_boost, study.executor, futures, [[image] for image in range(40)]))
        parts = study.executor.gather(futures)
    image_of = np.repeat(np.arange(len(parts)), [len(part.labels) for part in parts])

    def lightgbm(layout: str, fits: int) -> Timed:
        binning = _timed(partial(peers.bin_for_lightgbm, *_pooled(parts), 2, layout))
        subsets = (binning.result.subset(np.flatnonzero(image_of != image)) for image in range(fits))
        fitting = _timed(lambda: [peers.fit_lightgbm(subset, 2, layout) for subset in subsets])
        return Timed(binning.seconds + fitting.seconds * 40 / fits, fitting.result)

    layout = min(LAYOUTS, key=lambda layout: lightgbm(layout, 1).seconds)
    theirs = {f"LightGBM ({peer_fits} fits timed)": lightgbm(layout, peer_fits)}
    tests = [(part.values, part.labels) for part in parts[:peer_fits]]
    yield from _against("Boosting 40 folds, two cores", ours, theirs, 8, tests)
