"""What the coordinator spends on millions of rows: `python -m benchmarks.millions`, on an idle machine.

The files, the listing, the cluster, the records and the tables are real. Only the task is trivial.
"""

import argparse
import base64
import hashlib
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.table import Figure
from fabc_dask.findings.columns import DETAILS, LANDMARKS, MEASURED, NUMBER, QUALITY
from fabc_dask.jobs import segment
from fabc_dask.store import details
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Row
from fabc_dask.store.results import Results

FILES_PER_FOLDER = ADDED = 1000
NUMBERS = [column.name for column in QUALITY + LANDMARKS + MEASURED if column.dtype == NUMBER]


@dataclass(frozen=True)
class Trivial:
    """Gives a full row of made-up values, and writes a byte to `log` for each."""

    layout: Results
    log: Path
    few = 0

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        with self.log.open("ab") as log:
            log.write(b".")
            if log.tell() == 1:
                self.log.with_suffix(".first").touch()
        values = {name: random.randrange(10**6) / 1000 for name in NUMBERS} | self.identify(row)
        values[details.VALUE] = base64.b64encode(
            np.random.default_rng().random(len(DETAILS), np.float32)
        ).decode()
        return values | {"height": 8, "width": 8, "quality": "good", "definitions": self.layout.definitions}

    def identify(self, row: Row) -> dict[str, Any]:
        return {"digest": hashlib.sha256(row["url"].encode()).hexdigest()[:32]}


class Cost(NamedTuple):
    """Of the coordinator's process, which also holds the client and the scheduler."""

    seconds: float
    cpu_seconds: float
    gigabytes: float
    first_seconds: float
    tasks: int


def add_files(archive: Path, numbers: range) -> None:
    """They are sparse, so they take no space."""
    for number in numbers:
        folder = archive / f"{number // FILES_PER_FOLDER:05d}"
        if number % FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        with open(f"{folder}/{number:08d}.jpg", "wb") as file:
            os.ftruncate(file.fileno(), 10**6 + number)


def _job(archive: Path, out: Path) -> Cost:
    log, start = Path(tempfile.mkdtemp(dir=out.parent), "log"), time.time()
    with mock.patch.object(segment, "_Segment", lambda _, layout: Trivial(layout, log)):
        summary = segment.segment_files(archive, out, masks=False, load=False, workers=2)
    assert not summary.failed
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    first = log.with_suffix(".first").stat().st_mtime - start
    return Cost(time.time() - start, time.process_time(), peak, first, log.stat().st_size)


def job(archive: Path, out: Path) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_job, archive, out).result()


def figures(rows: int, scratch: Path) -> Iterator[Figure]:
    archive, each = scratch / "archive", []
    for start, count in (0, rows // 10), (rows // 10, rows):
        add_files(archive, range(start, count))
        cost = job(archive, scratch / str(count))
        each.append(1e3 * cost.cpu_seconds / count)
        yield Figure(f"{count:,} rows: memory", cost.gigabytes, "GB", at_most=0.6)
        yield Figure(f"{count:,} rows: the first image", cost.first_seconds, "s", at_most=15)
        detail = f"{cost.seconds:.0f} s in all"
        yield Figure(f"{count:,} rows: CPU time a row", each[-1], "ms", at_most=1, detail=detail)
    yield Figure("CPU time a row, many against few", each[1] / each[0], "x", at_most=1.2)
    add_files(archive, range(rows, rows + ADDED))
    cost = job(archive, scratch / str(rows))
    detail = f"{cost.seconds:.0f} s in all"
    yield Figure(f"adding {ADDED:,}: tasks", cost.tasks, "", at_most=ADDED, detail=detail)
    yield Figure(f"adding {ADDED:,}: memory", cost.gigabytes, "GB", at_most=0.6)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="a multiple of 10,000")
    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for figure in figures(parser.parse_args().rows, Path(scratch)):
            print(figure, flush=True)
            missed += not figure.holds
    return bool(missed)


if __name__ == "__main__":
    from benchmarks import millions  # So that workers can import the task by name.

    sys.exit(millions.main())
