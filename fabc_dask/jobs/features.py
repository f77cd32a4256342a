"""Keep FABC's 41 features of every image in its store."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fabc_dask.runtime.batch.engine import claim_output, work_through
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.features import FeatureTask
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import ChangedStore, Seconds
from fabc_dask.store.dataset import INGESTED, read_attributes
from fabc_dask.store.dataset_writer import STORE_SETTINGS, write_index
from fabc_dask.store.features import OWN_SIZE, WORKING_SCALE, features_stamp
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row

if TYPE_CHECKING:
    import pandas as pd

# Less work than this is done before a cluster would have started.
FEW_IMAGES, FEW_PIXELS = 2, 2_000_000


@command()
def store_features(
    store: ChangedStore,
    *,
    working_scale: bool = False,
    timeout: Seconds = 1800.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Write the `features` of each image in a store that lacks them, a tile at a time.

    Training, cross-validation and selection then read them, if they fit the method's settings.

    Parameters
    ----------
    store : path
        The store.
    working_scale : bool
        Write `working_features`, at the scale that FABC trains at by default, not at each photograph's own.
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
        images, features = Ledger(folder, INGESTED), Ledger(folder, kind.name)
        sizes = (row["parts"]["height"] * row["parts"]["width"] for row in _list(images))
        small = working_scale or all(size <= FEW_PIXELS for size in sizes)
        slots = work_through(
            _list(images),
            FeatureTask(kind),
            features,
            lease,
            inputs=[],
            few=FEW_IMAGES if small else 0,
            timeout=timeout,
            cluster=cluster,
        )
        write_index(images)
    return features.table("image", {}).iloc[slots].reset_index(drop=True)


def _list(images: Ledger) -> Iterator[Row]:
    for image in images:
        if image["status"] == "ok":
            name, parts = image["name"], {"slot": image["slot"], **image["values"]}
            yield Row(name=name, url=name, stamp=features_stamp(image), columns={}, parts=parts)
