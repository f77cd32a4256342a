"""The memory and time of `fabc summarise` on two million rows: `python -m benchmarks.summary`."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
from skimage.data import retina

from benchmarks.page import WRITTEN, added_memory, write_copies
from benchmarks.table import Figure
from fabc_dask import segment, summarise


def _summarise(out: Path, by: str) -> tuple[float, float]:
    return added_memory(lambda: summarise(out, by=by, load=False))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        photograph, out = Path(scratch, "eye.png"), Path(scratch, "out")
        cv2.imwrite(photograph, retina()[..., ::-1])
        write_copies(segment(photograph, out), out, WRITTEN)
        for by in "eye", "patient,eye":
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                megabytes, time = fresh.submit(_summarise, out, by).result()
            print(
                Figure(
                    f"{WRITTEN:,} rows by {by}", megabytes, "MB more", at_most=400, detail=f"in {time:.0f} s"
                )
            )


if __name__ == "__main__":
    main()
