"""Check and correct results in a browser."""

import signal
import threading
import time
from contextlib import suppress
from typing import Annotated

from annotated_types import Ge, Le

from fabc_dask.review.server import ReviewServer, Routes
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import PYTHON_ONLY, InputFolder
from fabc_dask.store.folder import Folder
from fabc_dask.store.settings import segmentation_settings


@command(says=lambda *_: "The review has ended.", step=False)
def review_results(
    results: InputFolder,
    *,
    port: Annotated[int, Ge(0), Le(65535)] = 0,
    wait: Annotated[bool, PYTHON_ONLY] = True,
) -> ReviewServer:
    """Serve a web application in which any photograph can be found, accepted, rejected and corrected.

    It prints its address, and runs until Ctrl-C. Only this machine can reach it.

    Parameters
    ----------
    results : path
        The folder of a segmentation job.
    port : int
        The port to listen on, where 0 is any that is free.
    wait : bool
        Return only after Ctrl-C. Otherwise it runs in the background, until it is closed.

    Returns
    -------
    ReviewServer
        Its `url` opens the application. `close()`, or the end of a `with` block, stops it.

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> with fabc_dask.review_results("results", wait=False) as server:
    ...     pass
    http://127.0.0.1:.../?token=...
    """
    folder = Folder.at(results)
    segmentation_settings(folder)

    def start() -> Routes:
        from fabc_dask.review.application import Application

        return Application(folder)

    server = ReviewServer(start, port)
    print(server.url, flush=True)
    if wait:
        with server:
            logger.info(
                "Open that address in a browser. Each change is saved at once. Ctrl-C ends the review."
            )
            _until_stopped(server)
    return server


def _until_stopped(server: ReviewServer) -> None:
    """`kill`, and a terminal that closes, end it as Ctrl-C does."""
    is_main = threading.current_thread() is threading.main_thread()
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    endings = [each for each in endings if signal.getsignal(each) == signal.SIG_DFL]  # Not under nohup.
    try:
        for each in endings:
            signal.signal(each, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            server.routes.result()
            while True:
                time.sleep(1)
    finally:
        for each in endings:
            signal.signal(each, signal.SIG_DFL)
