"""The features, and whole commands as a user types them."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil

from benchmarks.table import Figure
from benchmarks.yardstick import DRIVE_IMAGE, median_seconds, seconds
from benchmarks.yardstick import yardstick as measure_yardstick
from fabc_dask.api.features import image_features
from fabc_dask.imaging.fov import find_fov
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.store.models import load_model

FABC = [str(Path(sys.executable).with_name("fabc"))]


def fabc(*arguments: object) -> bytes:
    return subprocess.run([*FABC, *map(str, arguments)], check=True, capture_output=True).stdout


def in_yardsticks(work: str, time: float, yardstick: float, target: float) -> Figure:
    return Figure(work, time / yardstick, "yardsticks", at_most=target, detail=f"{time:.3f} s")


def features(data: Path, yardstick: float) -> Iterator[Figure]:
    photograph = read_photograph(str(data / DRIVE_IMAGE))
    fov = find_fov(photograph)
    time = median_seconds(
        lambda: np.asarray(image_features(photograph, fov).compute(scheduler="synchronous"))
    )
    yield in_yardsticks("41 features of a DRIVE image, one core", time, yardstick, 1.5)


def model(name: str, data: Path, yardstick: float, target: float) -> Iterator[Figure]:
    loaded, photographs = load_model(name), sorted(data.glob("DRIVE/test/images/*"))
    times = [median_seconds(partial(loaded.segment, read_photograph(str(path))), 1) for path in photographs]
    yield in_yardsticks(f"{name}, a DRIVE image, array to mask", statistics.mean(times), yardstick, target)


def stored_row(work: str, data: Path, target: float, *options: str) -> Iterator[Figure]:
    def segment(paths: list[Path]) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            (archive := Path(scratch, "archive")).mkdir()
            for number, path in enumerate(paths):
                shutil.copyfile(path, archive / f"{number}.jpg")
            return seconds(lambda: fabc("segment", archive, "--out", scratch, "--workers", 1, *options))

    # The difference between two jobs leaves out their start-up, and the pictures of their review pages.
    hrf = sorted(data.glob("HRF/images/*"))
    segment(hrf[:1])
    # They take minutes, in which a shared machine's speed wanders, so each has its own yardstick.
    units, times = [measure_yardstick(data)], []
    for paths in hrf, hrf * 2:
        times.append(segment(paths))
        units.append(measure_yardstick(data))
    fewer, more = (time / statistics.mean(pair) for time, pair in zip(times, pairwise(units), strict=True))
    unit = statistics.mean(units)
    yield in_yardsticks(work, unit * (more - fewer) / len(hrf), unit, target)


def unet(data: Path, yardstick: float, lwnet: Sequence[Path]) -> Iterator[Figure]:
    """`lwnet` may be that peer's networks for vessels and for their types, as ONNX files."""
    [alone] = model("unet", data, yardstick, 0.3)
    [whole] = stored_row("unet, an HRF file to its whole row", data, 1.3)
    yield from (alone, whole)
    if lwnet:
        for ours, networks, side in (alone, lwnet[:1], 512), (whole, lwnet, 1024):
            theirs = sum(one_pass_seconds(network, side) for network in networks) / yardstick
            detail = f"its networks alone take {theirs:.2f} yardsticks"
            yield Figure(f"against LWNet at {side} px", theirs / ours.value, "x", at_least=2, detail=detail)


def one_pass_seconds(network: Path, side: int) -> float:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
    picture = np.random.default_rng(0).random((1, 3, side, side), np.float32)
    return median_seconds(lambda: session.run(None, {session.get_inputs()[0].name: picture}))


def cascade(data: Path, yardstick: float) -> Iterator[Figure]:
    yield from model("cascade", data, yardstick, 0.88)
    options = "--model", "cascade", "--no-measurements"
    yield from stored_row("cascade, an HRF file to its stored mask", data, 1.85, *options)


def start_up(data: Path, yardstick: float) -> Iterator[Figure]:
    yield in_yardsticks("fabc --help", median_seconds(lambda: fabc("--help")), yardstick, 2)
    with tempfile.TemporaryDirectory() as scratch:
        time = median_seconds(
            lambda: fabc("segment", data / DRIVE_IMAGE, "--out", tempfile.mkdtemp(dir=scratch)), 3
        )
    yield in_yardsticks("fabc segment, one DRIVE image", time, yardstick, 9)


def leave_one_out(store: Path, yardstick: float) -> Iterator[Figure]:
    start = time.perf_counter()
    means = json.loads(fabc("crossval", store, "--method", "fabc", "--workers", 2, "--json"))
    figure = in_yardsticks("fabc crossval, two cores", time.perf_counter() - start, yardstick, 250)
    scores = (f"{name} {means[name]:.4f}" for name in ("auc", "accuracy_frame", "accuracy", "dice"))
    yield replace(figure, detail="; ".join([figure.detail, *scores]))


def feature_memory(data: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        images, store = Path(scratch, "images"), Path(scratch, "store.zarr")
        images.mkdir()
        shutil.copy(data / "HRF/images/01_h.jpg", images)
        fabc("ingest", images, store)
        start, peak = time.perf_counter(), 0
        job = psutil.Popen([*FABC, "features", store, "--workers", "1"], stdout=subprocess.DEVNULL)
        while job.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, *(process.memory_info().rss for process in (job, *job.children(recursive=True)))
                )
            time.sleep(0.02)
        if job.returncode:
            raise RuntimeError("fabc features failed")
        detail = f"{time.perf_counter() - start:.1f} s"
    yield Figure("fabc features on an HRF image, largest process", peak / 1e9, "GB", at_most=1, detail=detail)
