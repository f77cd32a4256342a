"""Keep FABC's 41 features of every image in its store."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.runtime.batch.engine import claim_output, work_through
from fabc_dask.runtime.batch.lease import Claim
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import ChangedStore, Seconds
from fabc_dask.store.dataset import (
    FEATURE_TILE,
    FEATURED,
    FEATURES,
    FOV,
    INGESTED,
    PHOTOGRAPH,
    read_attributes,
)
from fabc_dask.store.dataset_writer import STORE_SETTINGS, erase_features, features_stamp, write_index
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row

if TYPE_CHECKING:
    import pandas as pd

FEW_IMAGES = 2


@command()
def store_features(
    store: ChangedStore,
    *,
    timeout: Seconds = 1800.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame:
    """Write the `features` of each image in a store that lacks them, a tile at a time.

    Parameters
    ----------
    store : path
        The store.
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
    folder = Folder.at(store)
    read_attributes(folder)
    with claim_output(folder, "features", STORE_SETTINGS) as lease:
        images, features = Ledger(folder, INGESTED), Ledger(folder, FEATURED)
        slots = work_through(
            _list(images),
            _Features(),
            features,
            lease,
            inputs=[],
            few=FEW_IMAGES,
            timeout=timeout,
            cluster=cluster,
        )
        write_index(images, features)
    return features.table("image", {}).iloc[slots].reset_index(drop=True)


def _list(images: Ledger) -> Iterator[Row]:
    for image in images:
        if image["status"] == "ok":
            name, parts = image["name"], {"slot": image["slot"], **image["values"]}
            yield Row(name=name, url=name, stamp=features_stamp(image), columns={}, parts=parts)


class _Features:
    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        import dask.array as da

        from fabc_dask.runtime.tiles import image_features

        slot, shape = row["parts"]["slot"], (row["parts"]["height"], row["parts"]["width"])
        photograph, fov = (pixels.read(claim.folder, shape, slot) for pixels in (PHOTOGRAPH, FOV))
        with on_pixels():
            stack = image_features(photograph, fov, chunks=FEATURE_TILE[-1]).data.rechunk(FEATURE_TILE)
            tiles: Any = _Tiles(claim, slot)
            da.store(stack, tiles, lock=False, scheduler="synchronous")
        return {}

    def erase(self, row: Row, folder: Folder) -> None:
        erase_features(folder, row["parts"]["slot"])

    def digest(self, row: Row) -> str:
        return row["parts"]["digest"]


@dataclass(frozen=True)
class _Tiles:
    """Where Dask puts each tile of one image as soon as it is made."""

    claim: Claim
    slot: int

    def __setitem__(self, region: tuple[slice, ...], tile: np.ndarray) -> None:
        self.claim.check()
        position = (part.start // side for part, side in zip(region, FEATURE_TILE, strict=True))
        FEATURES.write(self.claim.folder, tile, self.slot, *position)
