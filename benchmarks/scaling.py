"""Whole commands on two workers against one."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import fabc
from benchmarks.table import Figure
from benchmarks.yardstick import seconds

# An eighth of the default's samples and views, which keeps the shares of sampling and learning.
CASCADE = ("--set", "samples=187500", "--set", "views=43")
WARM_UP = ("--set", "samples=4000", "--set", "views=1", "--set", "patch_stages=1", "--set", "threshold=0")


def _figure(work: str, times: dict[int, float], target: float) -> Figure:
    detail = f"{times[1]:.1f} s against {times[2]:.1f} s"
    return Figure(work, times[1] / times[2], "x", at_least=target, detail=detail)


def features(data: Path) -> Iterator[Figure]:
    """The better of two runs on each side."""
    with tempfile.TemporaryDirectory() as scratch:
        images, empty, store = (Path(scratch, name) for name in ("images", "empty.zarr", "store.zarr"))
        images.mkdir()
        shutil.copy(data / "HRF/images/01_h.jpg", images)
        fabc("ingest", images, empty)

        def run(workers: int) -> float:
            shutil.rmtree(store, ignore_errors=True)
            shutil.copytree(empty, store)
            return seconds(lambda: fabc("features", store, "--workers", workers))

        times = {workers: min(run(workers), run(workers)) for workers in (2, 1)}
    yield _figure("fabc features, HRF, two workers against one", times, 1.5)


def cascade_folds(store: Path) -> Iterator[Figure]:
    """Five folds of DRIVE's training images."""
    with tempfile.TemporaryDirectory() as scratch:
        fabc("train", store, "--method", "cascade", "--out", Path(scratch, "model.json"), *WARM_UP)
    command = ("crossval", store, "--method", "cascade", "--folds", 5, "--split", "training", "--json")
    results = []
    times = {
        workers: seconds(lambda n=workers: results.append(fabc(*command, *CASCADE, "--workers", n)))
        for workers in (2, 1)
    }
    if json.loads(results[0]) != json.loads(results[1]):
        raise RuntimeError("the number of workers changed the result")
    yield _figure("Cascade's 5 folds, two workers against one", times, 1.8)
