"""Keep FABC's 41 features of every image in its store."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fabc_dask.runtime.batch.crew import Crew
from fabc_dask.runtime.batch.engine import Summary, open_ledger
from fabc_dask.runtime.batch.output import claim_output
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.features import FeatureTask
from fabc_dask.runtime.progress import logger, report_failure
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import ChangedStore, Load, Seconds
from fabc_dask.store.dataset import read_attributes
from fabc_dask.store.dataset_writer import FeatureFiles, LabelledStore
from fabc_dask.store.features import OWN_SIZE, WORKING_SCALE, StoredFeatures
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.settings import STORE_SETTINGS
from fabc_dask.store.table import Table

if TYPE_CHECKING:
    import pandas as pd

# Less work than this is done before a cluster would have started.
FEW_IMAGES, FEW_PIXELS = 2, 2_000_000


@command()
def store_features(
    store: ChangedStore,
    *,
    working_scale: bool = False,
    load: Load = True,
    timeout: Seconds = 1800.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame | Summary:
    """Write the `features` of each image in a store that lacks them, a tile at a time.

    Training, cross-validation and selection then read them, if they fit the method's settings.

    Parameters
    ----------
    store : path
        The store.
    working_scale : bool
        Write `working_features`, at the scale that FABC trains at by default, not at each photograph's own.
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
        `image`, `status` and `error` for each image.

    Examples
    --------
    >>> _ = fabc_dask.ingest("photographs", "featured.zarr")
    >>> _ = fabc_dask.store_features("featured.zarr")
    >>> fabc_dask.open_dataset("featured.zarr").sizes["feature"]
    41
    """
    folder, kind = Folder.at(store), WORKING_SCALE if working_scale else OWN_SIZE
    read_attributes(folder)
    with claim_output(folder, "features", STORE_SETTINGS) as lease:
        layout, summary = LabelledStore(), Summary(folder.url)
        ledger, errors = open_ledger(folder, layout, must_be_whole=True), {}

        def record(done: Row) -> None:
            if done["status"] == "ok":
                [image] = ledger.find("id", done["id"])
                stamp = {kind.name: kind.stamp(folder, image["slot"])}
                ledger.put({**image, "values": image["values"] | done["values"] | stamp})
            else:
                errors[done["name"]] = done["error"]
                summary.add_failure(done["name"], done["error"])
                report_failure(done["name"], done["error"])

        small = working_scale or math.prod(layout.table(ledger).largest("height", "width")) <= FEW_PIXELS
        task = FeatureTask(kind, FEW_IMAGES if small else 0)
        with Crew(task, FeatureFiles(kind), ledger, lease.claim, [], timeout, cluster) as crew:
            crew.work("features", _lacking(ledger, kind), record)
        ledger.compact()
        layout.publish(ledger)
    summary.done = ledger.count("status = 'ok'") - summary.failed
    if not load:
        return summary
    table = Table(ledger, "image", {}).load("status = 'ok'").iloc[:, :3]
    table["error"] = table["image"].map(lambda name: errors.get(name, "")).astype("string")
    return table.assign(status=table["status"].mask(table["error"] != "", "failed"))


def _lacking(ledger: Ledger, kind: StoredFeatures) -> Iterator[Row]:
    """The images whose features were never written, or are damaged."""
    for image in ledger.select("status = 'ok'"):
        values = image["values"]
        if recorded := values.get(kind.name):
            if recorded == (stamp := kind.stamp(ledger.folder, image["slot"])):
                continue
            whole = kind.are_whole(ledger.folder, image)
            ledger.put({**image, "values": values | {kind.name: stamp if whole else ""}})
            if whole:
                continue
            logger.warning(
                "the features of %s are missing or damaged, and are being made again", image["name"]
            )
        yield {**image, "status": "pending", "parts": {"slot": image["slot"], **values}}
