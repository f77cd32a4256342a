"""Segment and measure files, folders, manifests, stores or URLs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.findings.columns import MEASURED, PATHS, QUALITY, SIZES, dtypes
from fabc_dask.findings.examine import examine
from fabc_dask.methods.model import Model
from fabc_dask.runtime.batch.inputs import list_rows, read_row
from fabc_dask.runtime.batch.lease import Claim
from fabc_dask.runtime.batch.tables import TableJob, sizes
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.review import write_report
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import DEFAULT_OUT, AnyModel, Inputs, NewResults, Seconds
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


@command(
    says=lambda where, _: " and ".join(os.path.join(where, name) for name in (results.CSV, results.REPORT))
)
def segment_files(
    inputs: Inputs,
    out: NewResults = DEFAULT_OUT,
    *,
    model: AnyModel = DEFAULT_MODEL,
    probabilities: bool = False,
    masks: bool = True,
    measurements: bool = True,
    segments: bool = False,
    bright_vessels: bool = False,
    timeout: Seconds = 120.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Segment and measure photographs into a folder, or finish doing so.

    Parameters
    ----------
    inputs : path, list of paths or DataFrame
        Files, folders, manifests, stores or URLs.
    out : path
        The folder for results. A rerun resumes there.
    model : str, path or Model
        A model file, or the name of a shipped model.
    probabilities : bool
        Also write each probability map as a grey PNG.
    masks : bool
        Write PNG masks. results.zarr has them in any case.
    measurements : bool
        Judge quality, and measure the vessels.
    segments : bool
        Also write a table of single vessel segments.
    bright_vessels : bool
        The photographs are angiograms.
    timeout : float
        Fail an image that takes more seconds than this.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    DataFrame
        A row for each input image. The tables in `out` also keep those of earlier inputs.

    Examples
    --------
    >>> table = fabc_dask.segment_files("photographs", "results")
    >>> table["status"].tolist()
    ['ok', 'ok']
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
        write_report(ledger)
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
        return dtypes(PATHS, QUALITY + MEASURED if self.measurements else (), SIZES)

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
