"""`fabc review` in a real browser: `python -m benchmarks.review DATA`, on an otherwise idle machine."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet

import fabc_dask
from benchmarks.table import Figure
from fabc_dask.store.published import PUBLISHED, ROWS_PER_GROUP
from fabc_dask.store.result_files import PARQUET
from tests.browser import browser_tab
from tests.review.killing import lost_edits

PARTS = ("finding", "looking", "killing")
PHOTOGRAPHS, ROWS, PIECE, KILLS = 12, 1_000_000, 128 * ROWS_PER_GROUP, 20
LAPTOP, LOOKING_SECONDS = (1366, 768), 1.0

# Resolves to the seconds from an action until a part of the page has been drawn anew.
TIMED = """([id, action]) => new Promise(resolve => {
  const part = document.getElementById(id), began = performance.now();
  const watcher = new MutationObserver(() => part.ariaBusy === "false" && (watcher.disconnect(),
    requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - began) / 1000)))));
  watcher.observe(part, {attributeFilter: ["aria-busy"]});
  if (action.startsWith("#")) location.hash = action;
  else dispatchEvent(new KeyboardEvent("keydown", {key: action}));
})"""


@contextmanager
def serving(out: Path) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    command = [sys.executable, "-m", "fabc_dask", "review", str(out)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip(), server
        finally:
            server.kill()


def finding(real: Path, out: Path) -> Iterator[Figure]:
    write_copies(real, out, ROWS)
    with browser_tab(LAPTOP, offline=False) as tab:
        time.sleep(2 * LOOKING_SECONDS)  # The browser is still starting.
        began = time.perf_counter()
        with serving(out) as (url, server):
            printed = time.perf_counter()
            tab.goto(url)
            tab.wait_for_selector(".card")
            shown = time.perf_counter()
            tab.wait_for_selector(".card img")
            detail = f"from its address, printed after {printed - began:.1f} s; "
            detail += f"a thumbnail {time.perf_counter() - shown:.1f} s later"
            yield Figure(f"The first screen, {ROWS:,} rows", shown - printed, "s", at_most=2, detail=detail)
            time.sleep(LOOKING_SECONDS)
            changes = {
                "a number": {"where": [["vessel_density", ">", "0.08"]], "against": "yes"},
                "a label": {"where": [["site", "=", "clinic 3"]]},
                "two columns": {"where": [["age", "≥", "60"], ["quality", "=", "good"]]},
                "a search": {"search": "clinic 4"},
                "a search for part of a name": {"search": "0123"},
                "sorting by a number": {"sort": "tortuosity", "order": "descending"},
                "sorting by patient": {"sort": "patient"},
                "sorting by name": {"sort": "source", "order": "descending"},
                "the middle page": {"sort": "calibre_px", "page": "10000"},
            }
            times = {}
            for work, state in changes.items():
                address = {
                    name: each if isinstance(each, str) else json.dumps(each) for name, each in state.items()
                }
                times[work] = tab.evaluate(TIMED, ["browse", f"#{urlencode(address)}"])
                time.sleep(LOOKING_SECONDS)
            memory = psutil.Process(server.pid).memory_info().rss / 1e9
    detail = "; ".join(f"{work} {seconds:.2f}" for work, seconds in times.items()) + f"; {memory:.1f} GB"
    yield Figure("A filter or sort, the slowest of 9", max(times.values()), "s", at_most=0.5, detail=detail)


def looking(real: Path, out: Path) -> Iterator[Figure]:
    shutil.copytree(real, out)
    names = sorted(pd.read_parquet(out / PARQUET)["source"])

    def repeated(work: str, at_most: float, count: int, step: Callable[[int], float]) -> Figure:
        times = [(time.sleep(LOOKING_SECONDS), step(number))[1] for number in range(count)]
        return Figure(
            work, statistics.median(times), "s", at_most=at_most, detail=f"median; at most {max(times):.2f}"
        )

    with serving(out) as (url, _), browser_tab(LAPTOP, offline=False) as tab:

        def timed(action: str) -> float:
            return tab.evaluate(TIMED, ["viewer", action])

        def jump(number: int) -> float:
            return timed(
                "#" + urlencode({"sort": "source", "photograph": names[(5 * number + 4) % len(names)]})
            )

        def swap(number: int) -> float:
            tab.keyboard.press(".")
            tab.wait_for_selector("#vessel")
            return timed("sw"[number % 2])

        tab.goto(f"{url}#{urlencode({'sort': 'source', 'photograph': names[0]})}")
        tab.wait_for_selector("#viewer[aria-busy=false]")
        yield repeated(
            "Accept, and the next 8-megapixel photograph", 0.3, len(names) - 1, lambda _: timed("a")
        )
        yield repeated("One that is not the next", np.inf, 6, jump)
        yield repeated("From a correction to the new numbers", 1, 8, swap)


def killing(real: Path, out: Path) -> Iterator[Figure]:
    shutil.copytree(real, out)
    confirmed, lost = lost_edits(out, list(pd.read_parquet(out / PARQUET)["source"][:2]), KILLS, longest=2)
    yield Figure(f"Edits lost in {KILLS} kills", lost, "edits", at_most=0, detail=f"of {confirmed} confirmed")


def write_copies(real: Path, out: Path, count: int) -> None:
    """Publish so many copies of the real rows and their photographs, with other names, numbers and cells."""
    shutil.copytree(real, out)
    rng, table = np.random.default_rng(0), pd.read_parquet(real / PARQUET)
    published = pyarrow.parquet.read_table(real / PUBLISHED)
    rows = [json.loads(line) for line in published["line"].to_pylist()]
    tails = [json.dumps({key: row[key] for key in row if key not in ("id", "name")})[1:] for row in rows]
    schema: Any = pyarrow.parquet.read_schema(real / PARQUET)
    with (
        pyarrow.parquet.ParquetWriter(out / PARQUET, schema) as cells,
        pyarrow.parquet.ParquetWriter(
            out / PUBLISHED,
            published.schema,
            compression="zstd",
            write_statistics=False,
            use_dictionary=False,
        ) as lines,
    ):
        for start in range(0, count, PIECE):
            ids = np.arange(start, min(start + PIECE, count))
            piece, numbers = table.iloc[ids % len(table)].copy(), ids.tolist()
            for name in piece.select_dtypes(float):
                piece[name] = (piece[name] * rng.normal(1, 0.1, len(ids))).round(6)
            piece["source"] = names = [f"site {n % 9}/2021/{n:08d}_left.jpg" for n in numbers]
            piece["digest"] = [f"{n:032x}" for n in rng.integers(2**63, size=len(ids)).tolist()]
            piece["patient"] = [f"P{n * 7919 % count // 4:07d}" for n in numbers]
            piece["site"] = [f"clinic {n % 9}" for n in numbers]
            piece["age"] = rng.integers(18, 95, len(ids)).astype(str)
            cells.write_table(pa.Table.from_pandas(piece, schema, preserve_index=False))
            texts = [
                f'{{"id":{n},"name":"{name}",{tails[n % len(tails)]}'
                for n, name in zip(numbers, names, strict=True)
            ]
            lines.write_table(pa.table([ids, texts], schema=published.schema), ROWS_PER_GROUP)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds HRF")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments, missed = parser.parse_args(), 0
    images = sorted(
        path for path in (arguments.data.resolve() / "HRF").rglob("*") if path.suffix.lower() == ".jpg"
    )
    manifest = pd.DataFrame(
        {"image": map(str, images[-PHOTOGRAPHS:]), "patient": "1", "site": "1", "age": "1"}
    )
    with tempfile.TemporaryDirectory() as scratch:
        fabc_dask.segment_files(manifest, real := Path(scratch, "real"))
        for part in arguments.only:
            for figure in globals()[part](real, Path(scratch, part)):
                print(figure, flush=True)
                missed += not figure.holds
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
