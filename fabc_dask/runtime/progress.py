"""Progress on standard error (a bar on a terminal, an occasional line in a log) and to whoever watches."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

logger = logging.getLogger("fabc_dask")

LOG_INTERVAL_SECONDS = 10


class Watcher(Protocol):
    """Follows a job. It may stop the job by raising from `begin` or `advance`."""

    def begin(self, description: str, total: int | None) -> None: ...
    def advance(self, steps: int) -> None: ...
    def fail(self, name: str, error: str) -> None: ...


_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` of all the progress that this thread reports."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def report_failure(name: str, error: str) -> None:
    for watcher in _watchers.get():
        watcher.fail(name, error)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that is called with the number of steps just finished.

    That call is also where a cancelled job stops.
    """
    watchers = _watchers.get()
    for watcher in watchers:
        watcher.begin(description, total)
    display = _bar if sys.stderr.isatty() or "ipykernel" in sys.modules else _log_lines
    with display(description, total) as show:

        def advance(steps: int) -> None:
            show(steps)
            for watcher in watchers:
                watcher.advance(steps)

        yield advance


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _log_lines(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    done, last_line = 0, time.monotonic()

    def show(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line >= LOG_INTERVAL_SECONDS:
            print(f"{description}: {done}" + (f" of {total}" if total else ""), file=sys.stderr, flush=True)
            last_line = time.monotonic()

    yield show
