"""Segment an archive of photographs."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fabc_dask.jobs.archive.engine import at_least_one, claim_output, work_through
from fabc_dask.jobs.archive.inputs import list_rows, read_row
from fabc_dask.jobs.archive.lease import Claim
from fabc_dask.jobs.archive.worker import on_pixels
from fabc_dask.jobs.cluster import Cluster
from fabc_dask.jobs.progress import logger
from fabc_dask.methods.model import Model, Segmentation
from fabc_dask.sources import files
from fabc_dask.store import results
from fabc_dask.store.arrays import FORMAT_VERSION
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.models import DEFAULT_MODEL, load_model

if TYPE_CHECKING:
    import pandas as pd

FEW_IMAGES = 12
RECORDED_PACKAGES = ("fabc-dask", "numpy", "numba", "scipy", "pillow", "zarr", "dask")


def segment_files(
    inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
    probabilities: bool = False,
    masks: bool = True,
    bright_vessels: bool = False,
    timeout: float = 120.0,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Segment files, folders, manifests and stores into the folder `out`, or finish doing so.

    `masks` and `probabilities` choose the PNG files; `results.zarr` holds the masks in any case.
    `bright_vessels` is for angiograms. An image that takes more than `timeout` seconds fails.

    Returns a row for each input image. The tables in `out` also keep those of earlier inputs.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    urls, folder = list(dict.fromkeys(map(files.absolute, given))), Folder.at(out)
    shown = [files.printable(url) for url in urls]
    task = _Segment(load_model(model), masks, probabilities, bright_vessels)
    passed_over: list[tuple[str, str]] = []
    listing = at_least_one(list_rows(urls, folder, passed_over), ", ".join(shown[:3]) or "no input")
    with claim_output(folder, "segment", task.settings(), needs=results.NAMES) as lease:
        run = {"method": task.model.method, "settings": task.settings(), "versions": _versions()}
        name = None if isinstance(model, Model) else files.printable(os.fspath(model))
        folder.write_json(results.RUN, {"inputs": shown, "model": name, **run})
        ledger = Ledger(folder, results.SEGMENTED)
        slots = work_through(
            listing, task, ledger, lease, inputs=urls, few=FEW_IMAGES, timeout=timeout, cluster=cluster
        )
        table = results.write_tables(ledger, passed_over, run)
    if passed_over:
        logger.info(
            "passed over %d that are no images: see %s", len(passed_over), folder / results.PASSED_OVER
        )
    return table if len(slots) == len(table) else table.iloc[slots].reset_index(drop=True)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in RECORDED_PACKAGES}
    return {**packages, "opencv": cv2.__version__, "python": platform.python_version()}


@dataclass(frozen=True)
class _Segment:
    model: Model
    masks: bool
    probabilities: bool
    bright_vessels: bool

    def settings(self) -> dict[str, Any]:
        """All that decides what is written for an image. An output folder keeps to one set."""
        return {"output": "results", "format": FORMAT_VERSION, **vars(self), "model": self.model.digest}

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        photograph, fov = read_row(row)
        with on_pixels():
            found = self.model.segment(photograph, fov, bright_vessels=self.bright_vessels)
            pngs: dict[str, np.ndarray] = {"mask": found.mask} if self.masks else {}
            if self.probabilities:
                pngs["probability"] = cv2.convertScaleAbs(found.probability(), alpha=255)
            values = describe(photograph, found)
        claim.check()
        return values | results.write_result(claim.folder, row["slot"], row["name"], found.mask, pngs)

    def erase(self, row: Row, folder: Folder) -> None:
        results.erase_result(folder, row["slot"], row["name"])

    def digest(self, row: Row) -> str:
        return pixel_digest(read_row(row)[0])


def describe(photograph: np.ndarray, found: Segmentation) -> dict[str, Any]:
    """An image's columns. One that is added here appears in every table."""
    return {
        "height": photograph.shape[0],
        "width": photograph.shape[1],
        "fov_diameter": float(found.fov_diameter),
        "digest": pixel_digest(photograph),
    }
