"""The `Training` that a method's `fit` is handed, on a cluster."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from distributed import Future

from fabc_dask.methods.protocol import Chooser, Method
from fabc_dask.runtime.bounded import TICK_SECONDS
from fabc_dask.runtime.executor import DaskExecutor, finished, new_key, send
from fabc_dask.runtime.images import on_image, unread
from fabc_dask.runtime.progress import logger, progress
from fabc_dask.runtime.reductions import Sampling
from fabc_dask.runtime.tiles import map_images
from fabc_dask.store.features import STORED_FEATURES, StoredFeatures
from fabc_dask.tuning.images import LabelledImages

Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


class ClusterTraining:
    def __init__(
        self,
        executor: DaskExecutor,
        images: LabelledImages,
        held_out: Sequence[Collection[int]],
        images_per_fold: int,
        show: Progress = progress,
    ) -> None:
        self.executor: Any = executor
        self._images, self._show = images, show
        self.image_count, self.held_out, self.images_per_fold = len(images), held_out, images_per_fold
        never = set.intersection(*map(set, held_out))
        self.positions: Sequence[int] = [i for i in range(len(images)) if i not in never]

    def progress(self, description: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
        return self._show(description, total)

    def sample(self, method: Method, choose: Chooser) -> list[Future]:
        stored = [self._stored(method, i) for i in range(self.image_count)]
        if count := sum(kind is not None for kind in stored):
            logger.warning("Reading the stored features of %d of %d images.", count, len(stored))

        def work(i: int) -> tuple[Sampling, Method]:
            seed = (method.parameters.seed, self._seed(i))
            return Sampling(unread(self._images, i), i, seed, choose, stored[i]), method

        with self.progress("Sampling features", len(stored)) as advance:
            window, positions = self.executor.window(advance), range(len(stored))
            done = dict(finished(map_images(window, positions, work), advance))
        return [done[i] for i in positions]

    def each(self, function: Callable[..., Any], seed: Sequence[int], description: str) -> list[Future]:
        sent = send(client := self.executor.client, function)

        def submit(i: int) -> Future:
            task = on_image(partial(_seeded, (*seed, self._seed(i))), self._images, i)
            return client.submit(task, sent, key=new_key("sample"))

        with self.progress(description, len(self.positions)) as advance:
            done = dict(finished(self.executor.window(advance).map(submit, self.positions), advance))
        return [done[i] for i in self.positions]

    def by_fold[Fitted](self, fit: Callable[[Any], Fitted]) -> Iterator[Fitted]:
        """Each fold is driven by a thread here. One more than the workers' threads leaves none idle."""
        if len(self.held_out) == 1:
            yield fit(self)
            return
        stop, window = threading.Event(), self.executor.window()
        waiting = deque(self.held_out)
        started: deque[futures.Future[Fitted]] = deque()
        with self.progress("Fitting folds", len(waiting)) as advance, futures.ThreadPoolExecutor(64) as pool:
            try:
                while waiting or started:
                    running = [fold for fold in started if not fold.done()]
                    for each in started:
                        if each.done():
                            each.result()  # An error in any fold ends them all.
                    if waiting and len(running) < window.threads + (window.threads > 1):
                        executor = self.executor.for_fold(stop, alone=len(self.held_out) >= window.threads)
                        fold = (self._images, [waiting.popleft()], self.images_per_fold)
                        started.append(pool.submit(fit, ClusterTraining(executor, *fold, _unseen)))
                    elif started[0].done():
                        yield started.popleft().result()
                        advance(1)
                    else:
                        futures.wait(running, TICK_SECONDS, futures.FIRST_COMPLETED)
                        advance(0)
            finally:
                stop.set()

    def _stored(self, method: Method, position: int) -> StoredFeatures | None:
        """Only in a store named by its path: the pixels of an open dataset may have been changed since."""
        store, place = (self._images.table[column].to_numpy()[position] for column in ("store", "place"))
        dataset, path, _ = self._images.stores[store]
        for kind in STORED_FEATURES:
            if (
                path
                and kind.name in dataset
                and kind.fit(method)
                and dataset[f"has_{kind.name}"].values[place]
            ):
                return kind
        return None

    def _seed(self, position: int) -> int:
        """By content, so that an image's draw does not depend on its neighbours in the store."""
        return int(self._images.key(position)[0], 16)


def _unseen(description: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda steps: None)


def _seeded(
    seed: Sequence[int], photograph: Any, fov: Any, labels: list[Any], function: Callable[..., Any]
) -> Any:
    return function(photograph, fov, labels[0], np.random.default_rng(seed))
