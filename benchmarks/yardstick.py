"""The unit of time that makes figures comparable between machines."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.filters import frangi

DRIVE_IMAGE = "DRIVE/test/images/01_test.tif"


def median_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median of `repeats` runs, after one that warms the caches."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def yardstick(data: Path) -> float:
    """The seconds that scikit-image's Frangi filter takes on one DRIVE image, on one core."""
    green = np.asarray(Image.open(Path(data) / DRIVE_IMAGE))[..., 1]
    return median_seconds(lambda: frangi(green / 255, sigmas=[2**0.5, 2, 8**0.5, 4]))
