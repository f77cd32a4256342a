"""A method's features through `map_overlap`: an image in one task, or its tiles over the whole cluster.

Dask's arrays are imported late, so that workers begin on an image while the client is still loading them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Sequence
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from fabc_dask.methods.tiles import tile_features, tile_sides
from fabc_dask.runtime.executor import new_key, send

if TYPE_CHECKING:
    import dask.array as da
    from dask.delayed import Delayed
    from distributed import Future

    from fabc_dask.methods.protocol import Floats, Method, Prepared
    from fabc_dask.runtime.bounded import Window

Chunks = int | tuple[int | Sequence[int], int | Sequence[int]]


class Loaded(NamedTuple):
    """What the tiles are cut from, and whatever else their reduction needs to know of the whole image."""

    prepared: Prepared
    context: Any


class ImageWork(ABC):
    """Reduces the feature stack of one image. No tile of the stack outlives the task that makes it."""

    tile_side: ClassVar[int | None] = None

    @abstractmethod
    def load(self, method: Method) -> Loaded:
        """The first pass, over the whole image."""

    def warm_up(self, method: Method) -> None:
        """Load what the tiles will need, on a worker that would otherwise wait for the first pass."""
        import_module("dask.array")

    def stack(self, method: Method, on_workers: Delayed, loaded: Delayed, shape: tuple[int, ...]) -> da.Array:
        return lazy_stack(method, on_workers, loaded.prepared, shape, self.tile_side)

    @abstractmethod
    def reduce(self, method: Delayed, context: Delayed, stack: da.Array) -> Delayed:
        """The result for the image."""


def map_images[Key](
    window: Window, keys: Collection[Key], work_of: Callable[[Key], tuple[ImageWork, Method]]
) -> Generator[tuple[Key, Future]]:
    """Yield each key with its finished future. With fewer images than threads, an image's tiles spread."""
    client = window.client
    sent = cache(partial(send, client))

    def start(function: Callable[[ImageWork, Method], Any], key: Key) -> Future:
        work, method = work_of(key)
        return client.submit(partial(function, work), sent(method), key=new_key(type(work).__name__))

    if not 0 < len(keys) < window.threads:
        yield from window.map(partial(start, run_here), keys)
        return
    loads = {key: start(_load, key) for key in keys}
    work, method = work_of(next(iter(keys)))
    warming = [  # noqa: F841  Dask drops a task whose future is gone.
        client.submit(work.warm_up, sent(method), workers=worker, priority=-1, key=new_key("warm-up"))
        for worker in client.nthreads()
    ]
    import_module("dask.array")
    shapes = dict(window.map(lambda key: client.submit(_shape, loads[key]), keys))

    def spread(key: Key) -> Future:
        if shapes[key].status == "error":
            return shapes[key]
        work, method = work_of(key)
        return client.compute(_graph(work, method, sent(method), loads.pop(key), window.result(shapes[key])))

    yield from window.map(spread, keys)


def run_here(work: ImageWork, method: Method) -> Any:
    """Do the work in this thread, a tile at a time."""
    from dask.local import get_sync

    loaded = work.load(method)
    return _graph(work, method, method, loaded, _shape(loaded)).compute(scheduler=get_sync)


def _load(work: ImageWork, method: Method) -> Loaded:
    return work.load(method)


def _shape(loaded: Loaded) -> tuple[int, ...]:
    return loaded.prepared.planes.shape


def _graph(work: ImageWork, method: Method, on_workers: Any, loaded: Any, shape: tuple[int, ...]) -> Delayed:
    import dask

    on_workers, loaded = (dask.delayed(value, traverse=False) for value in (on_workers, loaded))
    return work.reduce(on_workers, loaded.context, work.stack(method, on_workers, loaded, shape))


def lazy_stack(
    method: Method, on_workers: Any, prepared: Delayed, shape: tuple[int, ...], chunks: Chunks | None = None
) -> da.Array:
    """The (feature, y, x) stack of `prepared`, whose planes have `shape`.

    `on_workers` is `method`, or stands for it. Given `chunks` must suit the method's stride.
    """
    import dask.array as da
    from dask.array.overlap import ensure_minimum_chunksize

    if chunks is None:
        chunks = (tile_sides(shape[1], method.stride), tile_sides(shape[2], method.stride))
    # No tile may be narrower than the halo that its neighbour takes from it.
    sides = [
        ensure_minimum_chunksize(min(method.halo, sum(axis)), axis)
        for axis in da.core.normalize_chunks(chunks, shape[1:])
    ]
    return da.map_overlap(
        _tile_features,
        da.from_delayed(prepared.planes, shape, np.float32).rechunk((-1, *sides)),
        depth=(0, *(method.halo * (len(axis) > 1) for axis in sides)),
        boundary="none",
        trim=False,
        allow_rechunk=False,
        chunks=((len(method.feature_names),), *sides),
        meta=np.empty((0, 0, 0), np.float32),
        method=on_workers,
        constants=prepared.constants,
        tiles=tuple(map(len, sides)),
    )


def _tile_features(
    tile: Floats,
    method: Method,
    constants: tuple[float, ...],
    tiles: tuple[int, int],
    block_id: tuple[int, ...],
) -> Floats:
    rows, columns = (
        (method.halo * (at == 0), method.halo * (at == count - 1))
        for at, count in zip(block_id[1:], tiles, strict=True)
    )
    return tile_features(method, method.extend(tile, rows, columns), constants)


def reduce_tiles(function: Callable[..., Any], stack: da.Array, **arguments: Any) -> da.Array:
    """An array of objects: `function(tile, top, left, **arguments)` for each tile of a stack."""
    return stack.map_blocks(
        _boxed,
        function=function,
        name=new_key("reduce-tile"),
        chunks=(1, 1, 1),
        meta=np.empty((0, 0, 0), object),
        **arguments,
    )


def _boxed(tile: Floats, function: Callable[..., Any], block_info: dict[Any, Any], **arguments: Any) -> Any:
    _, (top, _), (left, _) = block_info[0]["array-location"]
    box = np.empty((1, 1, 1), object)
    box[0, 0, 0] = function(tile, top, left, **arguments)
    return box
