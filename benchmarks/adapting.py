"""What adapting `unet` to five ARIA photographs gains and loses: `python -m benchmarks.adapting DATA`.

The time means something only on an idle machine.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import fabc_dask
from benchmarks.table import Figure

PHOTOGRAPHS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ARIA and DRIVE")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in "ARIA", "DRIVE":
            fabc_dask.ingest(options.data / name, Path(scratch, name))
        aria = fabc_dask.open_dataset(Path(scratch, "ARIA")).sortby("image")
        chosen = np.linspace(0, aria.sizes["image"], PHOTOGRAPHS, endpoint=False).astype(int)
        start = time.perf_counter()
        adapted = fabc_dask.train(aria.isel(image=chosen), method="unet", workers=options.workers)
        seconds = time.perf_counter() - start
        print(adapted.verdict, flush=True)
        subjects = aria["subject"].values
        others = aria.isel(image=~np.isin(subjects, subjects[chosen]))
        drive = Path(scratch, "DRIVE")
        for work, images, figure, target in (
            ("Dice gained on ARIA's other subjects", others, "dice", {"at_least": 2}),
            ("AUC gained on DRIVE's test images", drive, "auc", {"at_least": -0.5}),
        ):
            before, after = (
                fabc_dask.evaluate(images, model=model).pooled[figure] for model in ("unet", adapted)
            )
            detail = f"from {before:.4f} to {after:.4f}"
            print(Figure(work, 100 * (after - before), "points", **target, detail=detail), flush=True)
        print(Figure(f"Training and its check, on {options.workers} workers", seconds, "s", at_most=120))


if __name__ == "__main__":
    main()
