"""Compute the features of a store's image, and write them there tile by tile."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.tiles import ImageWork, Loaded, map_images, reduce_tiles, run_here
from fabc_dask.store.dataset import FOV, PHOTOGRAPH
from fabc_dask.store.features import TILE_SIDE, StoredFeatures
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Row

if TYPE_CHECKING:
    from collections.abc import Generator, Sequence

    import dask.array as da
    from dask.delayed import Delayed
    from distributed import Future

    from fabc_dask.methods.protocol import Method
    from fabc_dask.runtime.bounded import Window


@dataclass(frozen=True)
class FeatureTask:
    """The batch engine's task. A row's parts hold the image's `slot`, `height`, `width` and `digest`."""

    kind: StoredFeatures
    few: int

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        with on_pixels():
            return run_here(_Writing(self.kind, row, claim), self._method())

    def spread(self, window: Window, rows: Sequence[Row], claim: Claim) -> Generator[tuple[int, Future]]:
        """Yield each row's position with the future of what `run` returns. All workers share the tiles."""
        method = self._method()
        return map_images(window, range(len(rows)), lambda i: (_Writing(self.kind, rows[i], claim), method))

    def identify(self, row: Row) -> dict[str, Any]:
        return {"digest": row["parts"]["digest"]}

    def _method(self) -> Method:
        return make_method("fabc", {"fov_diameter": self.kind.fov_diameter})


@dataclass(frozen=True)
class _Writing(ImageWork):
    kind: StoredFeatures
    row: Row
    claim: Claim
    tile_side = TILE_SIDE

    def load(self, method: Method) -> Loaded:
        from fabc_dask.methods.model import prepare, rescale

        parts = self.row["parts"]
        shape = (parts["height"], parts["width"])
        photograph, fov = (each.read(self.claim.folder, shape, parts["slot"]) for each in (PHOTOGRAPH, FOV))
        scaled = rescale(photograph, fov, method.parameters, whole_frame=self.kind.fov_diameter is None)
        return Loaded(prepare(method, scaled), dict(zip(self.kind.axes, scaled.fov.shape, strict=True)))

    def reduce(self, method: Delayed, context: Delayed, stack: da.Array) -> Delayed:
        import dask

        files = stack.rechunk((-1, TILE_SIDE, TILE_SIDE))
        return dask.delayed(_once_written)(context, reduce_tiles(self._write, files))

    def warm_up(self, method: Method) -> None:
        super().warm_up(method)
        side = 2 * method.halo + 8
        method.features(np.zeros((1, side, side), np.float32), (1.0,))

    def _write(self, tile: np.ndarray, top: int, left: int) -> None:
        self.claim.check()
        position = (self.row["parts"]["slot"], 0, top // TILE_SIDE, left // TILE_SIDE)
        self.kind.pixels.write(self.claim.folder, tile, *position)


def _once_written(values: dict[str, Any], _: Any) -> dict[str, Any]:
    return values
