"""The one way to spread many pieces of work over a cluster: a bounded window of futures."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client, Future


TICK_SECONDS = 0.5
RECOUNT_SECONDS = 2.0


class Window:
    """Keeps `per_thread` futures unfinished for each worker thread, and `spare` more.

    An adaptive cluster grows with the work that its scheduler can see, so the window is wider than the
    present workers need. `idle` is called whenever nothing has finished for half a second, and may raise
    to stop the work.
    """

    def __init__(
        self, client: Client, *, per_thread: int = 4, spare: int = 32, idle: Callable[[], object] = bool
    ) -> None:
        self.client, self._per_thread, self._spare, self._idle = client, per_thread, spare, idle
        self._threads, self._counted = 1, -float("inf")

    @property
    def threads(self) -> int:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:  # Workers join and leave.
            self._threads, self._counted = max(1, sum(self.client.nthreads().values())), time.monotonic()
        return self._threads

    @property
    def width(self) -> int:
        return self._per_thread * self.threads + self._spare

    def map[Item](
        self, submit: Callable[[Item], Future], items: Iterable[Item]
    ) -> Generator[tuple[Item, Future]]:
        """Yield each item with its future as that ends, in a result or an error.

        Items are drawn only as there is room. Closing the generator cancels what is unfinished.
        """
        waiting = iter(items)
        running: dict[Future, Item] = {}
        finished: SimpleQueue[Future] = SimpleQueue()
        try:
            while True:
                for item in islice(waiting, max(0, self.width - len(running))):
                    running[future := submit(item)] = item
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=TICK_SECONDS)
                except Empty:
                    self._tick()
                else:
                    yield running.pop(future), future
        finally:
            if running and self.client.status == "running":
                with suppress(OSError, CancelledError):
                    self.client.cancel(list(running))

    def result(self, future: Future) -> Any:
        """Fetch a result, which Dask may have to make again if its worker was lost."""
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=TICK_SECONDS)
                break
            self._tick()
        return future.result()

    def _tick(self) -> None:
        if self.client.status != "running":
            raise ConnectionError("the connection closed")
        self._idle()
