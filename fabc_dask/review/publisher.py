"""Rewriting the tables takes longer than a key press, so it waits for a pause, and for the end."""

from threading import Lock, Timer

from fabc_dask.errors import FabcError
from fabc_dask.runtime.batch.refresh import refresh_tables
from fabc_dask.runtime.progress import logger
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import BusyError

SHORTEST_PAUSE, ROWS_PER_SECOND_OF_PAUSE = 1.5, 2000


class Publisher:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._working = folder, Lock()
        self._timer: Timer | None = None
        self.trouble = ""

    def soon(self, rows: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = Timer(max(SHORTEST_PAUSE, rows / ROWS_PER_SECOND_OF_PAUSE), self._publish)
        self._timer.daemon = True
        self._timer.start()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            logger.info("Everything is saved. Writing the tables and report.html ...")
            with self._working:
                try:
                    refresh_tables(self._folder, with_report=True)
                except BusyError as error:
                    logger.warning("%s. That job will write them", str(error).partition(": wait")[0])

    def _publish(self) -> None:
        with self._working:
            try:
                refresh_tables(self._folder)
                self.trouble = ""
            except BusyError:  # That job publishes them.
                pass
            except FabcError as error:  # As when results.csv is open in Excel.
                self.trouble = f"Everything is saved, but the tables are not up to date: {error}"
