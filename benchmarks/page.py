"""The review page of a large job: writing it, and opening it in a real browser."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from threading import Event, Thread
from unittest import mock

import cv2
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
from skimage.data import retina

import fabc_dask
from benchmarks.table import Figure
from benchmarks.yardstick import seconds
from fabc_dask.runtime.review import write_report
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger
from fabc_dask.store.result_files import PARQUET, REPORT, SEGMENTED
from tests.browser import browser_tab

OPENED, WRITTEN, PIECE = 100_000, 2_000_000, 100_000


def opening() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        photograph, out = Path(scratch, "eye.png"), Path(scratch, "out")
        cv2.imwrite(photograph, retina()[..., ::-1])
        one = fabc_dask.segment(photograph, out)
        write_copies(one, out, WRITTEN)
        megabytes, writing = fresh.submit(_write_page, out).result()
        work = f"report.html is written, {WRITTEN:,} images"
        yield Figure(work, megabytes, "MB more", at_most=150, detail=f"in {writing:.0f} s")

        write_copies(one, out, OPENED)
        _write_page(out)
        with browser_tab() as tab:
            time = seconds(lambda: (tab.goto((out / REPORT).as_uri()), tab.wait_for_selector("#images td")))
            sorting = seconds(tab.get_by_role("button", name="Tortuosity").click)
            searching = seconds(lambda: tab.fill("#search", "0001234"))
        size = (out / REPORT).stat().st_size / 1e6
        detail = f"{size:.0f} MB; sorting {sorting:.1f} s, searching {searching:.1f} s"
        yield Figure(f"report.html opens, {OPENED:,} images", time, "s", at_most=3, detail=detail)


def write_copies(one: pd.DataFrame, out: Path, count: int) -> None:
    """Replace the table by copies of one real row, with other names and numbers."""
    rng, schema = (
        np.random.default_rng(0),
        pa.Table.from_pandas(one.assign(patient="", eye=""), preserve_index=False).schema,
    )
    with pyarrow.parquet.ParquetWriter(out / PARQUET, schema) as writer:
        for start in range(0, count, PIECE):
            piece, numbers = one.iloc[[0] * PIECE].copy(), range(start, start + PIECE)
            for name in piece.select_dtypes(float):
                piece[name] = (piece[name] * rng.normal(1, 0.1, PIECE)).round(6)
            piece["source"] = [f"clinic {number % 9}/2021/{number:08d}_left.jpg" for number in numbers]
            piece["patient"] = [f"{number // 4:07d}" for number in numbers]
            piece["eye"] = ["LR"[number % 2] for number in numbers]
            piece["digest"] = [f"{number:032x}" for number in numbers]
            writer.write_table(pa.Table.from_pandas(piece, schema, preserve_index=False))


def _write_page(out: Path) -> tuple[float, float]:
    [row] = ledger = Ledger(Folder.at(out), SEGMENTED)
    with mock.patch.object(ledger, "get", return_value=row):  # Every copy is drawn as the real row.
        return added_memory(lambda: write_report(ledger))


def added_memory(work: Callable[[], object]) -> tuple[float, float]:
    """The megabytes that `work` adds to this process at its peak, and its seconds."""
    process, done = psutil.Process(), Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    time = seconds(work)
    done.set()
    return (max(sizes) - sizes[0]) / 1e6, time
