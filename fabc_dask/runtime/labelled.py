"""Reduce the lazy feature stacks of labelled images, on a cluster, to training samples or to scores."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client, Future, as_completed

from fabc_dask.boosting.executor import Executor
from fabc_dask.boosting.shards import Samples
from fabc_dask.methods.model import Model, Segmentation, TrainingImage, Working, to_working
from fabc_dask.methods.protocol import Chooser, Draw, Floats, Method, Prepared
from fabc_dask.runtime.executor import DaskExecutor, send
from fabc_dask.runtime.progress import progress
from fabc_dask.runtime.selection import Selection, on_image
from fabc_dask.runtime.tiles import lazy_stack
from fabc_dask.scoring.assessment import Assessment, assess
from fabc_dask.store.dataset import LabelledImage

IMAGES_IN_FLIGHT_PER_THREAD = 32
# Beyond this working diameter, or at an unknown one, a thread holds two images.
LARGE_DIAMETER = 1024


class Loaded(NamedTuple):
    working: Working
    vessels: Floats


# Builds the task that reduces an image's stack, given its position, its `Loaded`, its method and the stack.
Reducer = Callable[[int, Delayed, Any, Any], Delayed]


def _reduce_stacks(
    client: Client, selection: Selection, methods: dict[int, Method], reduce: Reducer, description: str
) -> Iterator[tuple[int, Future]]:
    """Yield each position in `methods` with its finished future. No stack outlives the task that makes it."""
    distinct = {id(method): method for method in methods.values()}
    sent = {key: send(client, method) for key, method in distinct.items()}
    positions = list(methods)
    large = any((method.parameters.fov_diameter or np.inf) > LARGE_DIAMETER for method in distinct.values())
    window = (2 if large else IMAGES_IN_FLIGHT_PER_THREAD) * max(1, sum(client.nthreads().values()))
    with progress(description, len(positions)) as advance:
        for start in range(0, len(positions), window):
            batch = positions[start : start + window]
            loaded = [
                client.submit(on_image(_load, selection, i), sent[id(methods[i])], key=_key("load"))
                for i in batch
            ]
            shapes = client.gather(client.map(_shape, loaded))
            reduced = {}
            for i, future, shape in zip(batch, loaded, shapes, strict=True):
                image, method = dask.delayed(future), dask.delayed(sent[id(methods[i])])
                stack = lazy_stack(methods[i], method, dask.delayed(_prepared)(image), shape)
                reduced[client.compute(reduce(i, image, method, stack))] = i
            for future in _as_finished(reduced):
                yield reduced[future], future
                advance(1)


def _key(name: str) -> str:
    return f"{name}-{uuid.uuid4().hex}"


def _as_finished(futures: Collection[Future]) -> Iterator[Future]:
    """Raise a task's error, but leave its result on the worker."""
    for future in as_completed(futures):
        if future.status in ("error", "cancelled"):
            future.result()
        yield future


def _load(image: LabelledImage, method: Method) -> Loaded:
    working = to_working(method, image.photograph, image.fov)
    return Loaded(working, working.window.coverage(np.asarray(image.labels[0])))


def _prepared(loaded: Loaded) -> Prepared:
    return loaded.working.prepared


def _shape(loaded: Loaded) -> tuple[int, ...]:
    return loaded.working.prepared.planes.shape


class ClusterTraining:
    """The `Training` that a method's `fit` is handed."""

    def __init__(
        self, client: Client, selection: Selection, held_out: Sequence[Collection[int]], images_per_fold: int
    ) -> None:
        self._client, self._selection = client, selection
        self.executor: Executor = DaskExecutor(client)
        self.image_count, self.held_out, self.images_per_fold = len(selection), held_out, images_per_fold

    progress = staticmethod(progress)

    def sample(self, method: Method, choose: Chooser) -> list[Future]:
        def reduce(position: int, loaded: Delayed, _: Any, stack: Any) -> Delayed:
            seed = (method.parameters.seed, self._image_seed(position))
            draw = dask.delayed(partial(_draw, choose, position, seed))(loaded)
            blocks = stack.map_blocks(_take, draw=draw, chunks=(1, 1, 1), meta=np.empty((0, 0, 0), object))
            return dask.delayed(_assemble)(draw, blocks)

        methods = dict.fromkeys(range(self.image_count), method)
        futures = dict(_reduce_stacks(self._client, self._selection, methods, reduce, "Sampling features"))
        return [futures[position] for position in methods]

    def each(
        self, function: Callable[..., Any], positions: Sequence[int], seed: Sequence[int], description: str
    ) -> list[Future]:
        sent = send(self._client, function)
        calls = (
            on_image(partial(_seeded, (*seed, self._image_seed(i))), self._selection, i) for i in positions
        )
        futures = [self._client.submit(call, sent, key=_key("sample")) for call in calls]
        with progress(description, len(futures)) as advance:
            for _ in _as_finished(futures):
                advance(1)
        return futures

    def _image_seed(self, position: int) -> int:
        """By content, so that an image's draw does not depend on its neighbours in the store."""
        return int(str(self._selection.table["digest"].iat[position]), 16)


def _seeded(seed: Sequence[int], image: LabelledImage, function: Callable[..., Any]) -> Any:
    return function(image.photograph, image.fov, image.labels[0], np.random.default_rng(seed))


def _draw(choose: Chooser, position: int, seed: tuple[int, int], loaded: Loaded) -> Draw:
    return choose(position, loaded.working.fov, loaded.vessels, np.random.default_rng(seed))


def _take(tile: Floats, draw: Draw, block_info: dict[Any, Any]) -> np.ndarray:
    """Which drawn pixels lie in this tile, and their (sample, feature) values, boxed as one element."""
    _, (top, bottom), (left, right) = block_info[0]["array-location"]
    y, x = np.divmod(np.concatenate([draw.pixels, draw.unlabelled]), block_info[0]["shape"][2])
    here = np.flatnonzero((y >= top) & (y < bottom) & (x >= left) & (x < right))
    box = np.empty((1, 1, 1), object)
    box[0, 0, 0] = (
        here,
        tile.reshape(len(tile), -1).take((y[here] - top) * (right - left) + x[here] - left, axis=1).T,
    )
    return box


def _assemble(draw: Draw, boxes: np.ndarray) -> Samples:
    values = np.empty((len(draw.pixels) + len(draw.unlabelled), boxes.flat[0][1].shape[1]), np.float32)
    for here, taken in boxes.flat:
        values[here] = taken
    return Samples(values[: len(draw.pixels)], draw.labels, values[len(draw.pixels) :].copy())


def assess_images(
    client: Client, selection: Selection, methods: dict[int, Method], *, with_masks: bool = False
) -> Iterator[tuple[int, Assessment, np.ndarray | None]]:
    """Segment the image at each position with its method. Yield, as each ends, its figures and its mask."""

    def reduce(position: int, loaded: Delayed, method: Any, stack: Any) -> Delayed:
        score = stack.map_blocks(_score, method=method, drop_axis=0, meta=np.empty((0, 0), np.float32))
        return dask.delayed(on_image(_assess, selection, position))(with_masks, method, loaded, score)

    for position, future in _reduce_stacks(client, selection, methods, reduce, "Scoring"):
        assessment, mask = future.result()
        yield position, assessment, mask


def _score(tile: Floats, method: Method) -> Floats:
    return method.score(tile)


def _assess(
    image: LabelledImage, with_mask: bool, method: Method, loaded: Loaded, score: Floats
) -> tuple[Assessment, np.ndarray | None]:
    _, fov, (truth, *others) = image
    found = Segmentation(method, loaded.working, score, fov)
    second = others[0] if others else None
    return assess(
        found.score(), found.mask, fov, np.asarray(truth), second
    ), found.mask if with_mask else None


def fit_folds(
    client: Client,
    selection: Selection,
    method: Method,
    held_out: Sequence[Collection[int]],
    images_per_fold: int,
) -> Iterator[Model]:
    """A model for each fold, which leaves out the images at the given positions."""
    images = [TrainingImage(str(name), digest) for name, digest in selection.table["digest"].items()]
    images = images if method.learns else []
    fitted = method.fit(ClusterTraining(client, selection, held_out, images_per_fold))
    return (
        Model(fold, tuple(image for position, image in enumerate(images) if position not in absent))
        for fold, absent in zip(fitted, map(set, held_out), strict=True)
    )
