"""Segment an archive of photographs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.findings.examine import examine
from fabc_dask.jobs.review import write_report
from fabc_dask.methods.model import Model
from fabc_dask.runtime.batch.inputs import list_rows, read_row
from fabc_dask.runtime.batch.lease import Claim
from fabc_dask.runtime.batch.tables import TableJob, sizes
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.store import files, results
from fabc_dask.store.arrays import FORMAT_VERSION
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.models import DEFAULT_MODEL, load_model
from fabc_dask.store.segments import write_segments

if TYPE_CHECKING:
    import pandas as pd

FEW_IMAGES = 12


def segment_files(
    inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
    probabilities: bool = False,
    masks: bool = True,
    measurements: bool = True,
    segments: bool = False,
    bright_vessels: bool = False,
    timeout: float = 120.0,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Segment files, folders, manifests and stores into the folder `out`, or finish doing so.

    `masks` and `probabilities` choose the PNG files; `results.zarr` holds the masks in any case.
    `measurements` include the quality flag, and `segments` adds a table of single vessel segments.
    `bright_vessels` is for angiograms. An image that takes more than `timeout` seconds fails.

    Returns a row for each input image. The tables in `out` also keep those of earlier inputs.
    """
    if segments and not measurements:
        raise FabcError("a table of segments needs the measurements")
    task = _Segment(load_model(model), masks, probabilities, bright_vessels, measurements, segments)
    job = TableJob("segment", inputs, out)
    name = None if isinstance(model, Model) else files.printable(os.fspath(model))
    about = {"model": name, "method": task.model.method}
    listing = list_rows(job.urls, job.folder, job.passed_over)
    with job.run(listing, task, about, few=FEW_IMAGES, timeout=timeout, cluster=cluster) as (ledger, table):
        results.write_zarr(
            job.folder, table, {key: job.record[key] for key in ("method", "settings", "versions")}
        )
        write_report(ledger, results.settled(table))
    return job.own_rows(table)


@dataclass(frozen=True)
class _Segment:
    model: Model
    masks: bool
    probabilities: bool
    bright_vessels: bool
    measurements: bool
    segments: bool

    def settings(self) -> dict[str, Any]:
        return {"output": "results", "format": FORMAT_VERSION, **vars(self), "model": self.model.digest}

    def columns(self) -> dict[str, str]:
        findings = results.QUALITY | results.MEASURED if self.measurements else {}
        return results.PATHS | findings | results.SIZES

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        photograph, fov, pixel_size_um = read_row(row)
        with on_pixels():
            found = self.model.segment(photograph, fov, bright_vessels=self.bright_vessels)
            pngs: dict[str, np.ndarray] = {"mask": found.mask} if self.masks else {}
            if self.probabilities:
                pngs["probability"] = cv2.convertScaleAbs(found.probability(), alpha=255)
            values = sizes(photograph, found.fov_diameter)
            if self.measurements:
                findings = examine(photograph, found, pixel_size_um, self.bright_vessels)
                values |= findings.columns()
        claim.check()
        if self.segments:
            write_segments(claim.folder, row["slot"], findings.measurements.segments)
        return values | results.write_result(claim.folder, row["slot"], row["name"], found.mask, pngs)

    def erase(self, row: Row, folder: Folder) -> None:
        results.erase_result(folder, row["slot"], row["name"])

    def digest(self, row: Row) -> str:
        return pixel_digest(read_row(row).photograph)
