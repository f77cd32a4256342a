"""Print the archive figures beside their targets: `python -m benchmarks.archive DATA`, on an idle machine."""

import argparse
import itertools
import multiprocessing
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import pandas as pd
import psutil
import xarray as xr
from threadpoolctl import threadpool_limits

from benchmarks.commands import FABC, fabc
from benchmarks.table import Figure
from benchmarks.yardstick import median_seconds, seconds, yardstick
from fabc_dask.jobs import segment
from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Row
from fabc_dask.store.models import load_model, save_model
from tests.loopback import Processes, kill

PARTS = ("workers", "cores", "store", "sizes", "memory", "kills")
SMALL_SIDE = 64


@dataclass
class Run:
    seconds: float
    coordinating_bytes: int  # The peak of the client, which also holds the coordinator and the scheduler.
    worker_bytes: int  # The peak of one worker and its child together.


def measure(*arguments: object) -> Run:
    start, coordinating, worker = time.perf_counter(), 0, 0
    job = psutil.Popen([*FABC, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while job.poll() is None:
        with suppress(psutil.Error):
            coordinating = max(coordinating, peak_bytes(job))
            for child in job.children():
                worker = max(worker, sum(map(peak_bytes, (child, *child.children()))))
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            job.wait(0.25)
    if job.returncode:
        raise RuntimeError(f"fabc {' '.join(map(str, arguments))} ended with status {job.returncode}")
    return Run(time.perf_counter() - start, coordinating, worker)


def peak_bytes(process: psutil.Process) -> int:
    """Linux keeps the high-water mark, so that no peak between two looks is missed."""
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return process.memory_info().rss


def model_seconds(path: Path) -> float:
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        return median_seconds(partial(load_model().segment, read_photograph(str(path))), 20)


class TimedSegment(segment._Segment):
    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        start = time.process_time()
        values = super().run(row, claim)
        with open(f"{claim.folder.url}.seconds", "a") as log:
            print(time.process_time() - start, file=log)
        return values


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.drive = [cv2.imread(path) for path in sorted(options.data.glob("DRIVE/*/images/*.tif"))]

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def archive(self, shapes: list[tuple[int, int]]) -> Path:
        """DRIVE's photographs in turn, at these heights and widths, as JPEG files in folders of 1,000."""
        folder = self.fresh()
        for number, ((height, width), pixels) in enumerate(zip(shapes, itertools.cycle(self.drive))):
            (folder / f"{number // 1000:04d}").mkdir(exist_ok=True)
            resized = cv2.resize(pixels, (width, height))
            cv2.imwrite(folder / f"{number // 1000:04d}/{number:07d}.jpg", resized)
        return folder

    @cached_property
    def real_size(self) -> Path:
        """HRF's own files in turn: 8 megapixels, as from a screening camera."""
        folder, files = self.fresh(), sorted(self.options.data.glob("HRF/images/*"))
        for number, path in zip(range(self.options.images), itertools.cycle(files)):
            shutil.copyfile(path, folder / f"{number:05d}.jpg")
        return folder

    @cached_property
    def small_model(self) -> Path:
        """The cheapest shipped model, set to work at the small images' own scale, hides no overhead."""
        model = load_model("bankhead")
        parameters = {**model.fitted.parameters.model_dump(), "fov_diameter": SMALL_SIDE}
        fitted = make_method(model.method, parameters, model.fitted.learned())
        save_model(replace(model, fitted=fitted), self.scratch / "small.json")
        return self.scratch / "small.json"

    def workers(self) -> Iterator[Figure]:
        """Overhead is all time that is not CPU time spent on an image, start-up and tables included."""

        def run(workers: int) -> tuple[float, pd.DataFrame, Path]:
            archive, out, start = self.real_size, self.fresh(), time.perf_counter()
            with mock.patch.object(segment, "_Segment", TimedSegment):
                table = segment.segment_files(archive, out, cluster=Cluster(workers))
            return time.perf_counter() - start, table.assign(seconds=np.loadtxt(f"{out}.seconds")), out

        many = self.options.workers
        wall, table, out = run(many)
        sizes = [path.stat().st_size for path in out.rglob("*") if path.is_file()]
        detail = (
            f"{len(table)} images in {wall:.0f} s; each {table['seconds'].mean():.3f} CPU s, "
            f"{sum(sizes) / len(table) / 1e3:.0f} kB, {len(sizes) / len(table):.2f} files"
        )
        share = 100 * (1 - table["seconds"].sum() / (wall * many))
        yield Figure("time outside decoding, model and writing", share, "%", at_most=10, detail=detail)
        alone, table, _ = run(1)
        target = 1.85 if many == 2 else many * 13 / 16
        detail = f"one takes {alone:.0f} s; each {table['seconds'].mean():.3f} CPU s"
        yield Figure(f"{many} workers against one", alone / wall, "x", at_least=target, detail=detail)

    def cores(self) -> Iterator[Figure]:
        """The most that more workers could gain here: the model alone, in processes that share nothing."""

        def slowest(count: int) -> float:
            with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
                return max(pool.map(model_seconds, [self.options.data / "HRF/images/01_h.jpg"] * count))

        many = self.options.workers
        yield Figure(f"{many} bare processes against one", many * slowest(1) / slowest(many), "x", at_least=1)

    def store(self) -> Iterator[Figure]:
        """The images are tiny, so that they hide no overhead."""
        counts = (self.options.small_images // 10, self.options.small_images)
        places = [(self.archive([(SMALL_SIDE // 2,) * 2] * count), self.fresh()) for count in counts]
        for job, arguments in {"ingest": slice(2), "features": slice(1, 2)}.items():
            few, many, rerun = (
                measure(job, *place[arguments], "--workers", self.options.workers)
                for place in (*places, places[1])
            )
            each = [few.seconds / counts[0], many.seconds / counts[1]]
            detail = f"{1e3 * each[1]:.1f} ms against {1e3 * each[0]:.1f} ms"
            work = f"{job}: time an image, {counts[1]:,} to {counts[0]:,}"
            yield Figure(work, each[1] / each[0], "x", at_most=1.15, detail=detail)
            peak = max(many.coordinating_bytes, rerun.coordinating_bytes)
            yield Figure(f"{job}: client, coordinator and scheduler", peak / 1e9, "GB", at_most=1)
            limit, detail = max(30, round(0.02 * many.seconds)), f"the first run took {many.seconds:.0f} s"
            yield Figure(
                f"{job}: a rerun with nothing to do", rerun.seconds, "s", at_most=limit, detail=detail
            )

    def sizes(self) -> Iterator[Figure]:
        """The one size has the mean area of the many. Up to 3% is taken for noise."""
        count = self.options.images
        grid = itertools.product(range(800, 1000), range(100))
        many = [
            (height, height - 50 - narrower)
            for height, narrower in random.Random(0).sample(list(grid), count)
        ]
        height, width = np.mean(many, axis=0).round().astype(int).tolist()
        costs = []
        for shapes in (many, [(height, width)] * count):
            run = measure(
                "segment", self.archive(shapes), "--out", self.fresh(), "--workers", self.options.workers
            )
            costs.append(1e9 * run.seconds / np.prod(shapes, axis=1).sum())
        detail = f"{costs[0]:.1f} ns against {costs[1]:.1f} ns"
        yield Figure(
            f"time a pixel, {count:,} sizes to one", costs[0] / costs[1], "x", at_most=1.03, detail=detail
        )

    def memory(self) -> Iterator[Figure]:
        folder, hrf = self.fresh(), cv2.imread(self.options.data / "HRF/images/01_h.jpg")
        for number in range(3):
            cv2.imwrite(folder / f"{number}.jpg", cv2.resize(hrf, (6000, 4000)))
        run = measure("segment", folder, "--out", self.fresh(), "--probabilities", "--workers", 1)
        yield Figure("a worker on 24 megapixels", run.worker_bytes / 1e9, "GB", at_most=0.8)

    def kills(self) -> Iterator[Figure]:
        archive, chance = self.archive([(128, 128 + n) for n in range(300)]), random.Random(self.options.seed)
        duration = self.interrupted(archive, reference := self.fresh(), None, 0)
        withdrawn = [f"0000/{number:07d}.jpg" for number in range(0, 300, 7)]
        shutil.copytree(reference, reduced := self.fresh() / "out")
        removing = seconds(lambda: fabc("remove", reduced, *withdrawn))
        spoilt, victims = 0, itertools.cycle(("worker", "scheduler", "client", "remove"))
        for victim in itertools.islice(victims, self.options.kills):
            out, moment = self.fresh() / "out", chance.uniform(0.05, 0.95)
            if victim == "remove":
                shutil.copytree(reference, out)
                interrupted_removal(out, withdrawn, moment * removing)
            else:
                self.interrupted(archive, out, victim, moment * duration)
            spoilt += not same_results(reduced if victim == "remove" else reference, out)
        work = f"of {self.options.kills} killed runs, those that differ"
        yield Figure(work, spoilt, "runs", at_most=0, detail=f"an undisturbed run takes {duration:.0f} s")

    def interrupted(self, archive: Path, out: Path, victim: str | None, after: float) -> float:
        """Kill one process of a job, and run the command again if it must be. Return the seconds taken."""
        with Processes(self.fresh()) as processes:

            def start_cluster() -> tuple[dict[str, subprocess.Popen], tuple[object, ...]]:
                scheduler, address = processes.scheduler()
                workers = [processes.worker(address) for _ in range(2)]
                command = (
                    "segment",
                    archive,
                    "--out",
                    out,
                    "--model",
                    self.small_model,
                    "--no-measurements",
                    "--scheduler",
                    address,
                )
                return {"scheduler": scheduler, "worker": workers[0]}, command

            cluster, command = start_cluster()
            start, client = time.perf_counter(), processes.python(*FABC, *command)
            if victim:
                time.sleep(after)
                kill({**cluster, "client": client}[victim])
            if client.wait() and victim in (None, "worker"):
                raise RuntimeError(f"the job ended with status {client.returncode} (killed: {victim})")
            if client.returncode:
                fabc(*(start_cluster()[1] if victim == "scheduler" else command))
            return time.perf_counter() - start


def interrupted_removal(out: Path, sources: list[str], after: float) -> None:
    command = [*FABC, "remove", str(out), *sources]
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(command, timeout=after, capture_output=True)
    subprocess.run(command, capture_output=True)  # It finds no match if the first was done.


def same_results(one: Path, other: Path) -> bool:
    def files(out: Path) -> dict[Path, bytes]:
        return {
            path.relative_to(out): path.read_bytes() for path in (out / "results.csv", *out.glob("masks/*/*"))
        }

    tables = [pd.read_parquet(out / "results.parquet") for out in (one, other)]
    stores = [xr.open_zarr(out / "results.zarr", chunks=None) for out in (one, other)]
    return files(one) == files(other) and tables[0].equals(tables[1]) and stores[0].identical(stores[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="the folder of DRIVE and HRF")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--images", type=int, default=1000, help="for workers and sizes")
    parser.add_argument("--small-images", type=int, default=100_000, help="for store")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the moments of the kills")
    options, missed = parser.parse_args(), 0
    print(f"One yardstick is {yardstick(options.data):.3f} s")
    for part in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(options, Path(scratch))
            fabc("segment", bench.archive([(584, 565)]), "--out", bench.fresh())  # Fills Numba's cache.
            for figure in getattr(bench, part)():
                print(figure, flush=True)
                missed += not figure.holds
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
