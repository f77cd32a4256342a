"""The review page of a large job, in a real browser."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from skimage.data import retina

import fabc_dask
from benchmarks.table import Figure
from benchmarks.yardstick import seconds
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger
from fabc_dask.store.results import SEGMENTED
from tests.browser import browser_tab

IMAGES = 100_000


def opening() -> Iterator[Figure]:
    """One real row is copied, with other names and numbers. The rerun then builds the tables and the page."""
    with tempfile.TemporaryDirectory() as scratch, browser_tab() as tab:
        photograph, out, rng = Path(scratch, "eye.png"), Path(scratch, "out"), np.random.default_rng(0)
        cv2.imwrite(photograph, retina()[..., ::-1])
        fabc_dask.segment(photograph, out)
        ledger = Ledger(Folder.at(out), SEGMENTED)
        [row] = ledger
        numbers = {name: value for name, value in row["values"].items() if isinstance(value, float)}
        for slot in range(1, IMAGES):
            values = row["values"] | {
                name: round(value * rng.normal(1, 0.1), 6) for name, value in numbers.items()
            }
            name, columns = f"clinic {slot % 9}/2021/{slot:08d}_left.jpg", {"patient": f"{slot // 4:07d}"}
            ledger.put(row | {"name": name, "slot": slot, "values": values, "columns": columns})
        ledger.save()
        writing, page = seconds(lambda: fabc_dask.segment(photograph, out)), out / "report.html"

        def open_page() -> None:
            tab.goto(page.as_uri())
            tab.wait_for_selector("#images td")

        time = seconds(open_page)
        sorting = seconds(tab.get_by_role("button", name="Tortuosity").click)
        searching = seconds(lambda: tab.fill("#search", "0001234"))
        detail = (
            f"{page.stat().st_size / 1e6:.0f} MB; sorting {sorting:.1f} s, searching {searching:.1f} s; "
            f"written, with the tables, in {writing:.0f} s"
        )
        yield Figure(f"report.html opens, {IMAGES:,} images", time, "s", at_most=3, detail=detail)
