"""Reduce the feature stack of a labelled image to training samples, or to its score against the observers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import xarray as xr

from fabc_dask.boosting.shards import Samples
from fabc_dask.errors import FabcError
from fabc_dask.imaging.scale import Scaled
from fabc_dask.methods.model import Segmentation, prepare, rescale
from fabc_dask.methods.protocol import Chooser, Draw, Floats, Mask, Method, Prepared
from fabc_dask.runtime.images import reading
from fabc_dask.runtime.tiles import ImageWork, Loaded, reduce_tiles
from fabc_dask.scoring.assessment import Assessment, assess
from fabc_dask.store.features import OWN_SIZE, TILE_SIDE, StoredFeatures

if TYPE_CHECKING:
    import dask.array as da
    from dask.delayed import Delayed


@dataclass(frozen=True)
class Sampling(ImageWork):
    """Gives the `Samples` at the pixels that `choose` draws. With `stored`, the features are read."""

    image: xr.Dataset
    position: int
    seed: tuple[int, int]
    choose: Chooser
    stored: StoredFeatures | None

    def load(self, method: Method) -> Loaded:
        # Features that could have been stored for the whole frame are computed for it, to be the same.
        whole_frame = OWN_SIZE.fit(method)
        with reading(self.image) as (photograph, fov, labels):
            scaled = rescale(photograph, fov, method.parameters, whole_frame=whole_frame)
            nothing = Prepared(np.empty((0, *scaled.fov.shape), np.float32))
            prepared = nothing if self.stored else prepare(method, scaled)
        vessels, rng = scaled.window.coverage(np.asarray(labels[0])), np.random.default_rng(self.seed)
        return Loaded(prepared, self.choose(self.position, scaled.fov, vessels, rng))

    def stack(self, method: Method, on_workers: Delayed, loaded: Delayed, shape: tuple[int, ...]) -> da.Array:
        if self.stored is None:
            return super().stack(method, on_workers, loaded, shape)
        features = self.image[self.stored.name].sel(feature=list(method.feature_names))
        return features[:, : shape[1], : shape[2]].chunk(dict.fromkeys(self.stored.axes, TILE_SIDE)).data

    def reduce(self, method: Delayed, context: Delayed, stack: da.Array) -> Delayed:
        taken = reduce_tiles(partial(_take, stack.shape[2]), stack, draw=context)
        name = self.image["image"].item() if self.stored else None
        return dask.delayed(partial(_assemble, name))(context, taken)


def _take(width: int, tile: Floats, top: int, left: int, draw: Draw) -> tuple[np.ndarray, Floats]:
    """Which drawn pixels lie in this tile, and their (sample, feature) values."""
    y, x = np.divmod(np.concatenate([draw.pixels, draw.unlabelled]), width)
    y, x = y - top, x - left
    here = np.flatnonzero((y >= 0) & (y < tile.shape[1]) & (x >= 0) & (x < tile.shape[2]))
    return here, tile.reshape(len(tile), -1).take(y[here] * tile.shape[2] + x[here], axis=1).T


def _assemble(stored_name: str | None, draw: Draw, tiles: np.ndarray) -> Samples:
    values = np.empty((len(draw.pixels) + len(draw.unlabelled), tiles.flat[0][1].shape[1]), np.float32)
    for here, taken in tiles.flat:
        values[here] = taken
    if stored_name and np.isnan(values).any():  # Zarr reads a missing file as its fill value.
        raise FabcError(
            f"{stored_name}: files of its stored features are missing. Ingest it into a new store"
        )
    return Samples(values[: len(draw.pixels)], draw.labels, values[len(draw.pixels) :].copy())


@dataclass(frozen=True)
class Scoring(ImageWork):
    """Gives the `Assessment`, and the mask or None."""

    image: xr.Dataset
    with_mask: bool

    def load(self, method: Method) -> Loaded:
        with reading(self.image) as (photograph, fov, labels):
            scaled = rescale(photograph, fov, method.parameters)
            prepared = prepare(method, scaled)
        return Loaded(prepared, (scaled, fov, [*labels, None][:2]))

    def reduce(self, method: Delayed, context: Delayed, stack: da.Array) -> Delayed:
        scores = reduce_tiles(_score, stack, method=method)
        return dask.delayed(_assess)(method, context, scores, self.with_mask)


def _score(tile: Floats, top: int, left: int, method: Method) -> Floats:
    return method.score(tile)


def _assess(
    method: Method, context: tuple[Scaled, Mask, list[Any]], scores: np.ndarray, with_mask: bool
) -> tuple[Assessment, Mask | None]:
    scaled, fov, (truth, second) = context
    found = Segmentation(method, scaled, np.block(scores[0].tolist()), fov)
    return assess(found.score(), found.mask, fov, truth, second), found.mask if with_mask else None
