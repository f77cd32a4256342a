"""Time the compared methods, a grid search and FABC on few features: `python -m benchmarks.study DATA`."""

import argparse
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.commands import in_yardsticks
from benchmarks.table import Figure
from benchmarks.yardstick import DRIVE_IMAGE, median_seconds, seconds, yardstick
from fabc_dask.methods.model import Model
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.settings.steps import read_config
from fabc_dask.store.models import load_model
from fabc_dask.tuning.grid import expand_grid
from fabc_dask.tuning.sweep import families, sweep

TARGETS = {"bankhead": 0.1, "nguyen": 0.3, "soares": 1.5, "sofka": 1.5}
SEARCH_CONFIG = Path(__file__).parents[1] / "configs/vostatek-search.toml"
POINTS_TIMED_ALONE = 200


def table_2(photograph: np.ndarray, fov: np.ndarray, truth: np.ndarray) -> Figure:
    """The time of the points alone is scaled up from a random sample of them."""
    [step] = (step for step in read_config(SEARCH_CONFIG) if step.settings.get("method") == "bankhead")
    points = expand_grid("bankhead", step.settings["grid"], step.settings["parameters"])
    grid, sample = families(points), random.Random(0).sample(points, POINTS_TIMED_ALONE)
    together = seconds(lambda: sweep(grid, photograph, fov, truth))
    alone = seconds(
        lambda: [
            Confusion.between(Model(point).segment(photograph, fov).mask, truth, fov) for point in sample
        ]
    )
    alone *= len(points) / len(sample)
    detail = f"{together:.2f} s against {alone:.0f} s an image"
    return Figure(
        f"Bankhead's {len(points)} points, against each alone", alone / together, "times", 20, detail=detail
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds DRIVE")
    parser.add_argument("--models", nargs="+", help="only time these model files or shipped models")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    files = (DRIVE_IMAGE, "DRIVE/test/mask/01_test_mask.gif", "DRIVE/test/1st_manual/01_manual1.gif")
    photograph, fov, truth = (np.asarray(Image.open(arguments.data / file)) for file in files)
    fov, truth, unit = fov > 0, truth > 0, yardstick(arguments.data)
    print(f"One yardstick is {unit:.3f} s")

    def segmenting(model: str) -> float:
        return median_seconds(partial(load_model(model).segment, photograph, fov))

    def figures() -> Iterator[Figure]:
        for name, target in TARGETS.items():
            yield in_yardsticks(f"{name}, one DRIVE image", segmenting(name), unit, target)
        yield table_2(photograph, fov, truth)

    missed = 0
    with threadpool_limits(1):
        for model in arguments.models or ():
            print(f"{model}: {(time := segmenting(model)) / unit:.2f} yardsticks, {time:.3f} s")
        for figure in () if arguments.models else figures():
            print(figure, flush=True)
            missed += not figure.holds
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
