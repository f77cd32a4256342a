"""Kill a review at random moments while it saves."""

import itertools
import random
import subprocess
import sys
import threading
from contextlib import suppress
from http.client import HTTPException

import pandas as pd

from fabc_dask import review_results
from tests.review.study import Page, cells

# With no pause, the kill may also come while the tables are being written.
SERVER = "import fabc_dask.review.publisher as p, fabc_dask.cli as c; p.SHORTEST_PAUSE = 0.02; c.main()"


def lost_edits(out, sources, kills, longest):
    """Return how many edits were confirmed, and how many rows then lacked their last one."""
    rng, numbers, confirmed, lost = random.Random(0), itertools.count(1), 0, 0
    notes, foveas = dict.fromkeys(sources, 0), dict.fromkeys(sources, 0)  # Each edit holds a larger number.

    def check(cells_of):
        now = {source: cells_of(source) for source in sources}
        return sum(
            int(cells["decision_note"] or 0) < notes[source]
            or (foveas[source] > 0 and cells["fovea_x"] < cells["width"] // 2 + foveas[source] / 100 - 0.001)
            for source, cells in now.items()
        )

    for _ in range(kills):
        with subprocess.Popen(
            [sys.executable, "-c", SERVER, "review", out],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server:
            try:
                page = Page(server.stdout.readline().strip())
                seen = {source: page.look(source) for source in sources}
                lost += check(lambda source, seen=seen: cells(seen[source]))
                killer = threading.Timer(rng.uniform(0, longest), server.kill)
                with suppress(OSError, HTTPException):
                    for step, number in enumerate(numbers):
                        source = rng.choice(sources)
                        if step % 3:
                            seen[source] = page.decide(seen[source], "accepted", note=str(number))
                            notes[source] = number
                        else:
                            x, y = (cells(seen[source])[side] // 2 for side in ("width", "height"))
                            seen[source] = page.correct(
                                seen[source], action="fovea", fovea=[x + number / 100, y]
                            )
                            foveas[source] = number
                        confirmed += 1
                        if not step:
                            killer.start()
            finally:
                server.kill()
    with review_results(out, wait=False) as last:
        Page(last.url).get("find")
    return confirmed, lost + check(
        pd.read_parquet(f"{out}/results.parquet").set_index("source").loc.__getitem__
    )
