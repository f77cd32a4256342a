"""Measure vessel masks that you already have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.examine import measure_mask
from fabc_dask.runtime.batch.engine import Summary
from fabc_dask.runtime.batch.inputs import source_row
from fabc_dask.runtime.batch.tables import as_inputs, fill_tables, present_definitions, results_layout, sizes
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import DEFAULT_OUT, InputFolder, Inputs, Load, NewResults, Seconds
from fabc_dask.sources.datasets.folders import pair_with_vessels
from fabc_dask.sources.decode.labels import read_fov_mask, read_vessels
from fabc_dask.sources.decode.photograph import read_scaled_photograph
from fabc_dask.sources.listing.inputs import PassedOver, Source, list_inputs
from fabc_dask.store import urls
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Row
from fabc_dask.store.results import Results
from fabc_dask.store.settings import RECORDS_FORMAT

if TYPE_CHECKING:
    import pandas as pd


@command()
def measure_files(
    inputs: Inputs,
    out: NewResults = DEFAULT_OUT,
    *,
    photographs: InputFolder | None = None,
    fovs: InputFolder | None = None,
    segments: bool = False,
    bright_vessels: bool = False,
    remeasure: bool = False,
    readmit: bool = False,
    load: Load = True,
    timeout: Seconds = 120.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame | Summary:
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
    remeasure : bool
        Measure an earlier release's results again, by today's definitions. The masks are kept.
    readmit : bool
        Let withdrawn photographs among the inputs back in.
    load : bool
        Return the rows. Otherwise, return a summary, which takes no memory.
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
    >>> table["vessel_density"].between(0.05, 0.25).tolist()
    [True, True]
    """
    folder, given = Folder.at(out), as_inputs(inputs)
    companions = [None if each is None else urls.absolute(each) for each in (photographs, fovs)]
    if not any(companions):
        logger.info("without --photographs or --fovs there is no field of view, and so no density")
    layout = results_layout(
        {
            "output": "measurements",
            "format": RECORDS_FORMAT,
            "definitions": present_definitions(),
            "photographs": photographs is not None,
            "fovs": fovs is not None,
            "segments": segments,
            "bright_vessels": bright_vessels,
        }
    )
    return fill_tables(
        "measure",
        given,
        _list(given, companions, folder),
        _Measure(layout),
        layout,
        folder,
        about={},
        also_reads=list(filter(None, companions)),
        readmit=readmit,
        remeasure=remeasure,
        load=load,
        timeout=timeout,
        cluster=cluster,
    )


def _list(inputs: Sequence[Any], folders: Sequence[str | None], out: Folder) -> Iterator[Row | PassedOver]:
    """A row for each mask, with its photograph and its field of view from `folders`."""
    apart = [url for url in (out.url, *folders, *inputs) if isinstance(url, str)]

    def listing(given: Sequence[Any]) -> Iterator[Source | PassedOver]:
        own = [url for url in given if isinstance(url, str)]
        return list_inputs(given, exclude=[url for url in apart if url not in own])

    if not any(folders):
        yield from (each if isinstance(each, PassedOver) else source_row(each) for each in listing(inputs))
        return
    found = [
        list(listing(given)) if given else [] for given in (inputs, *([url] * bool(url) for url in folders))
    ]
    yield from (each for some in found for each in some if isinstance(each, PassedOver))
    masks, *others = ([each for each in some if isinstance(each, Source)] for some in found)
    own = {mask.url for mask in masks}  # A mask that lies among the photographs is not its own photograph.
    photographs, fovs = ([file for file in some if file.url not in own] for some in others)
    stamps = {source.url: source.stamp for source in (*photographs, *fovs)}
    pairs = pair_with_vessels(list({mask.url: mask for mask in masks}.values()), photographs, fovs)
    for mask in masks:
        row, pair = source_row(mask), pairs.get(mask.url, (None, None))
        row["parts"]["companions"] = pair
        row["stamp"] += "".join(f" {stamps[url]}" for url in pair if url)
        for what, folder, url in zip(("photograph", "field-of-view mask"), folders, pair, strict=True):
            if folder and not url:
                row.setdefault("error", f"no {what} has its name")
        yield row


@dataclass(frozen=True)
class _Measure:
    layout: Results
    few = 50

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        (mask, types), photograph, fov, pixel_size_um = _read(row)
        with on_pixels():
            bright_vessels = self.layout.settings["bright_vessels"]
            findings, diameter = measure_mask(
                Anatomy(mask, types), photograph, fov, pixel_size_um, bright_vessels
            )
        values = (
            sizes(mask, diameter) | _companions(types, photograph, fov, pixel_size_um) | findings.columns()
        )
        claim.check()
        return self.layout.write(claim.folder, row, values, {}, findings.measurements)

    def identify(self, row: Row) -> dict[str, Any]:
        (mask, types), *companions = _read(row)
        return {"digest": pixel_digest(mask), **_companions(types, *companions)}


def _read(row: Row) -> tuple[Any, ...]:
    """The mask, its photograph, its field of view, and the photograph's pixel size."""
    photograph_url, fov_url = row["parts"].get("companions", (None, None))
    photograph, pixel_size_um = read_scaled_photograph(photograph_url) if photograph_url else (None, None)
    mask = read_vessels(row["parts"]["photograph"], None if photograph is None else photograph.shape, 0)
    return mask, photograph, read_fov_mask(fov_url, mask.mask.shape) if fov_url else None, pixel_size_um


def _companions(types: Any, photograph: Any, fov: Any, pixel_size_um: float | None) -> dict[str, Any]:
    return {"companions_digest": pixel_digest(photograph, fov, types), "file_pixel_size": pixel_size_um}
