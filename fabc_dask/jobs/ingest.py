"""Add a labelled data set, folder or manifest to a Zarr store."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.runtime.batch.engine import at_least_one, claim_output, work_through
from fabc_dask.runtime.batch.lease import Claim
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFile, InputFolder, InputFolders, NewStore, Seconds
from fabc_dask.sources.datasets.entries import find_entries
from fabc_dask.sources.decode.labels import read_fov_mask, read_label
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.sources.listing.named import describer
from fabc_dask.store import files
from fabc_dask.store.dataset import INGESTED, LabelledImage, pixel_digest
from fabc_dask.store.dataset_writer import DESCRIPTIONS, STORE_SETTINGS, erase_image, write_image, write_index
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row

if TYPE_CHECKING:
    import pandas as pd

FEW_IMAGES = 50


@command()
def ingest(
    source: InputFile,
    store: NewStore,
    *,
    labels: InputFolders = (),
    masks: InputFolder | None = None,
    timeout: Seconds = 120.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Add photographs to a store, with their labels and fields of view.

    Images that are there already and unchanged are left alone.

    Parameters
    ----------
    source : path
        A public data set, a folder or a manifest.
    store : path
        The store, which is made if it is new.
    labels : list of paths
        A folder of vessel labels for each observer, unless they are found in the source.
    masks : path, optional
        A folder of field-of-view masks, unless they are found in the source.
    timeout : float
        Fail an image that takes more seconds than this.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    DataFrame
        A row for each image of `source`, with its `status` and `error`.

    Examples
    --------
    >>> fabc_dask.ingest("photographs", "new.zarr", labels=["labels"])["status"].tolist()
    ['ok', 'ok']
    """
    source, folder = files.absolute(source), Folder.at(store)
    label_folders = [files.absolute(url) for url in ([labels] if isinstance(labels, str) else labels)]
    mask_folder = None if masks is None else files.absolute(masks)
    listing = at_least_one(_list(source, label_folders, mask_folder), files.printable(source))
    with claim_output(folder, "ingest", STORE_SETTINGS) as lease:
        images = Ledger(folder, INGESTED)
        inputs = [source, *label_folders, *filter(None, [mask_folder])]
        slots = work_through(
            listing, _Ingest(), images, lease, inputs=inputs, few=FEW_IMAGES, timeout=timeout, cluster=cluster
        )
        table = write_index(images)
    return table.iloc[slots].reset_index(drop=True)


def _list(source: str, labels: Sequence[str], masks: str | None) -> Iterator[Row]:
    catalogue = find_entries(source, labels=labels, masks=masks)
    logger.info("%s: %d images (%s)", files.printable(source), len(catalogue.entries), catalogue.layout)
    for note in catalogue.notes:
        logger.warning("%s", note)
    urls = [(entry.photograph, entry.fov_mask, *entry.labels) for entry in catalogue.entries]
    describe = describer(url for group in urls for url in group if url)
    for entry, group in zip(catalogue.entries, urls, strict=True):
        yield Row(
            name=entry.name,
            url=files.printable(entry.photograph),
            stamp=" ".join(describe(url).stamp if url else "-" for url in group),
            columns={name: getattr(entry, name) for name in DESCRIPTIONS},
            parts={"photograph": entry.photograph, "fov": entry.fov_mask, "labels": entry.labels},
        )


class _Ingest:
    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        parts = row["parts"]
        photograph = read_photograph(parts["photograph"])
        shape = photograph.shape[:2]
        labels = [read_label(url, shape) if url else None for url in parts["labels"]]
        given = read_fov_mask(parts["fov"], shape) if parts["fov"] else None
        with on_pixels():
            fov = find_fov(photograph) if given is None else given
            diameter = float(fov_diameter(fov))
        claim.check()
        values = write_image(claim.folder, row["slot"], LabelledImage(photograph, fov, labels))
        return {**values, "fov_diameter": diameter}

    def erase(self, row: Row, folder: Folder) -> None:
        erase_image(folder, row["slot"])

    def digest(self, row: Row) -> str:
        return pixel_digest(read_photograph(row["parts"]["photograph"]))
