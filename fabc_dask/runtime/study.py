"""A study on a cluster, which starts when work is first left to do."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from distributed import Future

from fabc_dask.methods.protocol import Mask, Method, Training
from fabc_dask.runtime.batch.output import claim_output
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.executor import DaskExecutor, new_key, send
from fabc_dask.runtime.images import on_image, unread
from fabc_dask.runtime.memory import watch_memory
from fabc_dask.runtime.progress import progress
from fabc_dask.runtime.reductions import Scoring
from fabc_dask.runtime.tiles import map_images
from fabc_dask.runtime.training import ClusterTraining
from fabc_dask.scoring.assessment import Assessment
from fabc_dask.store.folder import Folder
from fabc_dask.store.records import FORMAT_VERSION, Records
from fabc_dask.tuning.images import LabelledImages
from fabc_dask.tuning.study import Call, Study


class ClusterStudy(Study):
    def __init__(self, records: MutableMapping[str, Any], start: Callable[[], DaskExecutor]) -> None:
        self.records, self._start = records, start

    @cached_property
    def executor(self) -> DaskExecutor:
        return self._start()

    def training(
        self, images: LabelledImages, held_out: Sequence[Collection[int]], images_per_fold: int
    ) -> Training:
        return ClusterTraining(self.executor, images, held_out, images_per_fold)

    def score(
        self, images: LabelledImages, methods: dict[int, Method], *, with_masks: bool = False
    ) -> Iterator[tuple[int, Assessment, Mask | None]]:
        def work(position: int) -> tuple[Scoring, Method]:
            return Scoring(unread(images, position), with_masks), methods[position]

        for position, result in self._results("Scoring", methods, lambda at: map_images(at, methods, work)):
            yield position, *result

    def run(
        self, description: str, numbers: Sequence[int], call: Callable[[int], Call]
    ) -> Iterator[tuple[int, Any]]:
        def submit(number: int) -> Future:
            return self.executor.client.submit(*call(number), key=new_key(description.split()[0]))

        return self._results(description, numbers, lambda window: window.map(submit, numbers))

    def on_image(
        self, function: Callable[..., Any], images: LabelledImages, position: int, *, anatomy: bool = False
    ) -> Any:
        return on_image(function, images, position, anatomy=anatomy)

    def send(self, value: Any) -> Future:
        return send(self.executor.client, value)

    def _results(self, description: str, items: Collection[int], start: Callable[..., Any]) -> Iterator[Any]:
        executor = self.executor
        with progress(description, len(items)) as advance:
            for item, future in start(window := executor.window(advance)):
                yield item, window.result(future)
                advance(1)


@contextmanager
def open_study(
    sets: Sequence[LabelledImages],
    cluster: Cluster | None,
    folder: Folder | None = None,
    settings: Mapping[str, Any] = {},
    files: Collection[str] = (),
) -> Iterator[ClusterStudy]:
    """Yield a study of `sets`. A `folder` keeps its records, and will get `files`.

    It keeps to one set of `settings`. The setting `output` is the name of the command.
    """
    paths = [store.path for images in sets for store in images.stores if store.path]
    with ExitStack() as stack:

        def start() -> DaskExecutor:
            client = stack.enter_context(connect(cluster, paths=paths))
            return DaskExecutor(client, stack.enter_context(watch_memory(client)))

        if folder:
            settings = {"format": FORMAT_VERSION, **settings}
            stack.enter_context(claim_output(folder, settings["output"], settings, needs=files))
        yield ClusterStudy(Records(folder) if folder else {}, start)
