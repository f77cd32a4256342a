"""Print a model's accuracy on the five public sets, and under changes: `python -m benchmarks.accuracy DATA`.

Figures pool the pixels of a set inside its fields of view. Images that the model trained on are left out.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import xarray as xr

import fabc_dask
from fabc_dask.methods.model import Model
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.scoring.overlap import Confusion
from fabc_dask.store.dataset import read_image

SETS = ("DRIVE", "CHASE_DB1", "HRF", "STARE", "ARIA")


def _gamma(power: float, photograph: np.ndarray) -> np.ndarray:
    return cv2.LUT(photograph, np.rint(255 * (np.arange(256) / 255) ** power).astype(np.uint8))


def _jpeg(photograph: np.ndarray) -> np.ndarray:
    _, data = cv2.imencode(".jpg", photograph[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 60])
    return cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)


def _grey(photograph: np.ndarray) -> np.ndarray:
    return np.dstack([cv2.cvtColor(photograph, cv2.COLOR_RGB2GRAY)] * 3)


def half_size(photograph: np.ndarray) -> np.ndarray:
    return cv2.resize(photograph, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "as is": np.asarray,
    "gamma 0.7": partial(_gamma, 0.7),
    "gamma 1.4": partial(_gamma, 1.4),
    "JPEG 60": _jpeg,
    "grey": _grey,
    "half size": half_size,
}


def _counts(model: Model, image: xr.Dataset) -> np.ndarray:
    """(change, cell) counts, with the field of view found afresh, as `fabc segment` does."""
    photograph, fov, (label, *_) = read_image(image)
    counts = []
    for change in CHANGES.values():
        mask = model.segment(change(photograph)).mask.view(np.uint8) * np.uint8(255)
        counts.append(Confusion.between(cv2.resize(mask, fov.shape[::-1]) > 127, label, fov))
    return np.array(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the five sets")
    parser.add_argument("--model", default="cascade")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--changed", type=int, default=10, help="how many images of each set to change")
    options = parser.parse_args()
    model = fabc_dask.load_model(options.model)
    with tempfile.TemporaryDirectory() as scratch, connect(Cluster()) as client:
        for name in options.sets:
            fabc_dask.ingest(options.data / name, store := Path(scratch, name))
            evaluation = fabc_dask.evaluate(store, model=model)
            pooled, names = evaluation.pooled, evaluation.images.index
            print(
                f"{name}: {len(names)} images, AUC {pooled['auc']:.4f}, Dice {pooled['dice']:.4f}", flush=True
            )
            dataset, spread = fabc_dask.open_dataset(store), np.linspace(0, len(names) - 1, options.changed)
            images = (dataset.sel(image=image) for image in names[spread.round().astype(int)].unique())
            if futures := [client.submit(partial(_counts, model, image), pure=False) for image in images]:
                plain, *others = (
                    Confusion(*row).figures()["dice"] for row in sum(client.gather(futures)).tolist()
                )
                losses = zip(list(CHANGES)[1:], others, strict=True)
                print(
                    "  Dice lost to " + ", ".join(f"{what}: {plain - dice:.4f}" for what, dice in losses),
                    flush=True,
                )


if __name__ == "__main__":
    main()
