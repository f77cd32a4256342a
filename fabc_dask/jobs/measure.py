"""Measure vessel masks that you already have."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fabc_dask.findings.columns import MEASURED, SIZES, dtypes
from fabc_dask.findings.examine import measure_mask
from fabc_dask.runtime.batch.inputs import source_row
from fabc_dask.runtime.batch.lease import Claim
from fabc_dask.runtime.batch.tables import TableJob, sizes
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import DEFAULT_OUT, InputFolder, Inputs, NewResults, Seconds
from fabc_dask.sources.datasets.folders import pair_with_vessels
from fabc_dask.sources.decode.labels import read_fov_mask, read_label
from fabc_dask.sources.decode.photograph import read_scaled_photograph
from fabc_dask.sources.listing.inputs import PassedOver, Source, list_inputs
from fabc_dask.store import results
from fabc_dask.store.arrays import FORMAT_VERSION
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Row
from fabc_dask.store.segments import write_segments

if TYPE_CHECKING:
    import pandas as pd

FEW_IMAGES = 50


@command(says=lambda where, _: os.path.join(where, results.CSV))
def measure_files(
    inputs: Inputs,
    out: NewResults = DEFAULT_OUT,
    *,
    photographs: InputFolder | None = None,
    fovs: InputFolder | None = None,
    segments: bool = False,
    bright_vessels: bool = False,
    timeout: Seconds = 120.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Measure vessel masks into a folder, or finish doing so.

    Parameters
    ----------
    inputs : path, list of paths or DataFrame
        Masks, as files, folders or manifests.
    out : path
        The folder for results. A rerun resumes there.
    photographs : path, optional
        The masks' photographs, paired by name, for calibre and the field of view.
    fovs : path, optional
        A folder of field-of-view masks, paired by name.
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
        A row for each mask.

    Examples
    --------
    >>> table = fabc_dask.measure_files("labels", "measured", photographs="photographs")
    >>> table["vessel_density"].round(1).tolist()
    [0.1, 0.1]
    """
    job = TableJob("measure", inputs, out)
    task = _Measure(photographs is not None, fovs is not None, segments, bright_vessels)
    if not (task.photographs or task.fovs):
        logger.info("without --photographs or --fovs there is no field of view, and so no density")
    listing = _list(job, photographs, fovs)
    folders = [os.fspath(folder) for folder in (photographs, fovs) if folder is not None]
    running = job.run(listing, task, {}, few=FEW_IMAGES, timeout=timeout, cluster=cluster, also_reads=folders)
    with running as (_, table):
        return job.own_rows(table)


def _list(job: TableJob, *folders: str | os.PathLike[str] | None) -> Iterator[Row]:
    given = [None if folder is None else os.fspath(folder) for folder in folders]
    apart = [job.folder.url, *filter(None, given), *job.urls]

    def sources(urls: Sequence[str]) -> Iterator[Source]:
        for found in list_inputs(urls, exclude=[url for url in apart if url not in urls]):
            if isinstance(found, PassedOver):
                job.passed_over.append(found)
            else:
                yield found

    masks = list(sources(job.urls))
    own = {mask.url for mask in masks}  # A mask that lies among the photographs is not its own photograph.
    photographs, fovs = (
        [file for file in sources([url]) if file.url not in own] if url else [] for url in given
    )
    stamps = {source.url: source.stamp for source in (*photographs, *fovs)}
    pairs = pair_with_vessels(masks, photographs, fovs)
    for mask in masks:
        row, pair = source_row(mask), pairs.get(mask.url, (None, None))
        row["parts"]["companions"] = pair
        row["stamp"] += "".join(f" {stamps[url]}" for url in pair if url)
        for what, folder, url in zip(("photograph", "field-of-view mask"), given, pair, strict=True):
            if folder and not url:
                row.setdefault("error", f"no {what} has its name")
        yield row


@dataclass(frozen=True)
class _Measure:
    photographs: bool
    fovs: bool
    segments: bool
    bright_vessels: bool

    def settings(self) -> dict[str, Any]:
        return {"output": "measurements", "format": FORMAT_VERSION, **vars(self)}

    def columns(self) -> dict[str, str]:
        return dtypes(MEASURED, SIZES)

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        photograph_url, fov_url = row["parts"]["companions"]
        photograph, pixel_size_um = read_scaled_photograph(photograph_url) if photograph_url else (None, None)
        mask = read_label(row["parts"]["photograph"], None if photograph is None else photograph.shape, 0)
        fov = read_fov_mask(fov_url, mask.shape) if fov_url else None
        with on_pixels():
            findings, diameter = measure_mask(mask, photograph, fov, pixel_size_um, self.bright_vessels)
        if self.segments:
            claim.check()
            write_segments(claim.folder, row["slot"], findings.measurements.segments)
        return sizes(mask, diameter) | findings.columns()

    def erase(self, row: Row, folder: Folder) -> None:
        """Nothing is written that a failed row would point to."""

    def digest(self, row: Row) -> str:
        return pixel_digest(read_label(row["parts"]["photograph"], None, 0))
