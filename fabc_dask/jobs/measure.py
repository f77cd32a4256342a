"""Measure vessel masks that were made elsewhere."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike

from fabc_dask.errors import ImageError
from fabc_dask.findings.examine import measure_mask
from fabc_dask.imaging.masks import as_binary, as_mask
from fabc_dask.imaging.pixels import as_photograph
from fabc_dask.runtime.batch.inputs import source_row
from fabc_dask.runtime.batch.lease import Claim
from fabc_dask.runtime.batch.tables import TableJob, sizes
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger
from fabc_dask.sources.datasets.folders import pair_with_vessels
from fabc_dask.sources.decode.labels import MAX_VESSEL_SHARE, read_fov_mask, read_label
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


class Measured(NamedTuple):
    """A mask's measurements by name, and a row for each of its segments. NaN is what cannot be measured."""

    summary: pd.Series
    segments: pd.DataFrame


def measure(
    mask: ArrayLike,
    *,
    photograph: ArrayLike | None = None,
    fov: ArrayLike | None = None,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> Measured:
    """Measure one mask, in which vessels are bright.

    With its `photograph`, calibre is taken between the edges there, and the field of view is found unless
    `fov` gives it. With neither, density and the other shares of the field of view are NaN.
    """
    import pandas as pd

    vessels = as_binary(mask)
    picture = None if photograph is None else as_photograph(photograph)
    if picture is not None and picture.shape[:2] != vessels.shape:
        raise ImageError(f"the mask has shape {vessels.shape}, but the photograph has {picture.shape[:2]}")
    if (share := vessels.mean()) > MAX_VESSEL_SHARE:
        raise ImageError(f"the mask marks {share:.0%} of the image as vessel: is it inverted?")
    if pixel_size_um is not None and not pixel_size_um > 0:
        raise ValueError(f"pixel_size_um must be positive, not {pixel_size_um}")
    given = None if fov is None else as_mask(fov, vessels.shape)
    summary, segments = measure_mask(vessels, picture, given, pixel_size_um, bright_vessels)[0].measurements
    return Measured(pd.Series(summary), pd.DataFrame(segments).rename_axis("segment"))


def measure_files(
    inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    photographs: str | os.PathLike[str] | None = None,
    fovs: str | os.PathLike[str] | None = None,
    segments: bool = False,
    bright_vessels: bool = False,
    timeout: float = 120.0,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Measure the masks in files, folders and manifests into the folder `out`, or finish doing so.

    `photographs` and `fovs` are folders whose files are paired with the masks by name, and used as in
    `measure`. Returns a row for each mask.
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
        return results.MEASURED | results.SIZES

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
