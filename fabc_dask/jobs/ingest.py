"""Add a labelled data set, folder or manifest to a Zarr store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.runtime.batch.engine import OWN_ROWS, Summary, at_least_one, summarise, work_through
from fabc_dask.runtime.batch.output import claim_output
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import InputFile, InputFolder, InputFolders, Load, NewStore, Seconds
from fabc_dask.sources.datasets.entries import find_entries
from fabc_dask.sources.decode.labels import read_disc, read_fov_mask, read_types, read_vessels
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.sources.listing.named import describer
from fabc_dask.store import files
from fabc_dask.store.dataset import AnatomyLabels, LabelledImage
from fabc_dask.store.dataset_writer import DESCRIPTIONS, LabelledStore, digests, write_image
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Row
from fabc_dask.store.settings import STORE_SETTINGS

if TYPE_CHECKING:
    import pandas as pd


@command()
def ingest(
    source: InputFile,
    store: NewStore,
    *,
    labels: InputFolders = (),
    masks: InputFolder | None = None,
    artery_vein: InputFolder | None = None,
    discs: InputFolder | None = None,
    readmit: bool = False,
    load: Load = True,
    timeout: Seconds = 120.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame | Summary:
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
    artery_vein : path, optional
        A folder of labels of arteries and veins, unless they are found in the source.
    discs : path, optional
        A folder of labels of the optic disc, unless they are found in the source.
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
        A row for each image of `source`, with its `status` and `error`.

    Examples
    --------
    >>> fabc_dask.ingest("photographs", "new.zarr", labels=["labels"])["status"].tolist()
    ['ok', 'ok']
    """
    source, folder = files.absolute(source), Folder.at(store)
    label_folders = [files.absolute(url) for url in ([labels] if isinstance(labels, str) else labels)]
    given = {"masks": masks, "artery_vein": artery_vein, "discs": discs}
    others = {role: files.absolute(url) for role, url in given.items() if url is not None}
    listing = at_least_one(_list(source, label_folders, others), files.printable(source))
    with claim_output(folder, "ingest", STORE_SETTINGS) as lease:
        layout, inputs = LabelledStore(), [source, *label_folders, *others.values()]
        ledger = work_through(
            listing,
            _Ingest(),
            layout,
            lease,
            inputs=inputs,
            publish=layout.publish,
            readmit=readmit,
            timeout=timeout,
            cluster=cluster,
        )
    summary = summarise(ledger, folder.url)
    return layout.table(ledger).load(OWN_ROWS) if load else summary


def _list(source: str, labels: Sequence[str], others: Mapping[str, str]) -> Iterator[Row]:
    catalogue = find_entries(source, labels=labels, **others)
    logger.info("%s: %d images (%s)", files.printable(source), len(catalogue.entries), catalogue.layout)
    for note in catalogue.notes:
        logger.warning("%s", note)
    urls = [
        (entry.photograph, entry.fov_mask, *entry.labels, entry.artery_vein, entry.disc)
        for entry in catalogue.entries
    ]
    describe = describer(url for group in urls for url in group if url)
    origin = files.identity(source)
    for entry, group in zip(catalogue.entries, urls, strict=True):
        items = [describe(url) if url else None for url in group]
        row = Row(
            name=entry.name,
            url=files.identity(entry.photograph),
            stamp=" ".join(item.stamp if item else "-" for item in items),
            columns={name: getattr(entry, name) for name in DESCRIPTIONS},
            origin=origin,
            parts={
                "photograph": entry.photograph,
                "fov": entry.fov_mask,
                "labels": entry.labels,
                "artery_vein": entry.artery_vein,
                "disc": entry.disc,
            },
        )
        yield {**row, "error": items[0].error} if items[0] and items[0].error else row


class _Ingest:
    few = 50

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        image, anatomy = _read(row)
        with on_pixels():
            diameter = float(fov_diameter(image.fov))
        claim.check()
        return {**write_image(claim.folder, row["slot"], image, anatomy), "fov_diameter": diameter}

    def identify(self, row: Row) -> dict[str, Any]:
        return digests(*_read(row))


def _read(row: Row) -> tuple[LabelledImage, AnatomyLabels]:
    parts = row["parts"]
    photograph = read_photograph(parts["photograph"])
    shape = photograph.shape[:2]
    observers = [read_vessels(url, shape) if url else None for url in parts["labels"]]
    types = observers[0].types if observers and observers[0] else None
    anatomy = AnatomyLabels(
        read_types(parts["artery_vein"], shape) if parts["artery_vein"] else types,
        read_disc(parts["disc"], shape) if parts["disc"] else None,
    )
    fov = read_fov_mask(parts["fov"], shape) if parts["fov"] else None
    with on_pixels():
        fov = find_fov(photograph) if fov is None else fov
    return LabelledImage(photograph, fov, [each.mask if each else None for each in observers]), anatomy
