"""What `segment` and `measure` share: an output folder whose tables have a row for each input."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Protocol

import cv2
import numpy as np

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.findings.columns import SIZES, dtypes
from fabc_dask.runtime.batch.engine import at_least_one, claim_output, work_through
from fabc_dask.runtime.batch.worker import Task
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.progress import logger
from fabc_dask.sources.listing.pixel_size import pixel_size_um
from fabc_dask.store import files, results
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder, Location
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.segments import join_segments

if TYPE_CHECKING:
    import pandas as pd

RECORDED_PACKAGES = ("fabc-dask", "numpy", "numba", "scipy", "pillow", "zarr", "dask")
WARNINGS_SHOWN = 10


class TableTask(Task, Protocol):
    @property
    def segments(self) -> bool:
        """Whether `run` writes each image's segments."""

    def settings(self) -> dict[str, Any]:
        """All that decides what is written for an image. An output folder keeps to one set."""

    def columns(self) -> dict[str, str]:
        """The types of the values that `run` may return."""


class TableJob:
    def __init__(self, command: str, inputs: Any, out: Location) -> None:
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        self.command, self.folder = command, Folder.at(out)
        self.urls = list(dict.fromkeys(map(files.absolute, given)))
        self.passed_over: list[tuple[str, str]] = []

    @contextmanager
    def run(
        self,
        listing: Iterable[Row],
        task: TableTask,
        about: Mapping[str, Any],
        *,
        few: int,
        timeout: float,
        cluster: Cluster | None,
        also_reads: Sequence[str] = (),
    ) -> Iterator[tuple[Ledger, pd.DataFrame]]:
        """Do the work and write the tables. Yield a row for each slot, while the output is still held."""
        shown = [files.printable(url) for url in self.urls]
        where = ", ".join(shown[:3]) or "no input"
        rows = at_least_one(_checked(listing, where) if "calibre_um" in task.columns() else listing, where)
        with claim_output(self.folder, self.command, task.settings(), needs=results.NAMES) as lease:
            self.record = {"inputs": shown, **about, "settings": task.settings(), "versions": _versions()}
            self.folder.write_json(results.RUN, self.record)
            ledger = Ledger(self.folder, results.SEGMENTED)
            inputs = [*also_reads, *self.urls]
            self._slots = work_through(
                rows, task, ledger, lease, inputs=inputs, few=few, timeout=timeout, cluster=cluster
            )
            table = ledger.table("source", task.columns(), _with_microns)
            if task.segments:
                done = (row for row in ledger if row["status"] == "ok")
                join_segments(
                    self.folder, [(row["name"], row["slot"], given_pixel_size(row)) for row in done]
                )
            results.write_tables(self.folder, table, self.passed_over)
            yield ledger, table
        if self.passed_over:
            listed = self.folder / results.PASSED_OVER
            logger.info("passed over %d that are no images: see %s", len(self.passed_over), listed)

    def own_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without those of earlier inputs."""
        return table if len(self._slots) == len(table) else table.iloc[self._slots].reset_index(drop=True)


def sizes(pixels: np.ndarray, fov_diameter: float | None) -> dict[str, Any]:
    """The values of the columns `SIZES`."""
    diameter = fov_diameter and float(fov_diameter)
    return dict(zip(dtypes(SIZES), (*pixels.shape[:2], diameter, pixel_digest(pixels)), strict=True))


def given_pixel_size(row: Row) -> float | None:
    """The manifest's pixel size. It is applied as the tables are written, so a correction needs no work."""
    with suppress(FabcError):
        return pixel_size_um(row["columns"])
    return None


def _with_microns(row: Row) -> Mapping[str, Any]:
    values = row.get("values", {})
    if "calibre_px" in values and (size := given_pixel_size(row)):
        return values | {"calibre_um": float(f"{values['calibre_px'] * size:.6g}")}
    return values


def _checked(listing: Iterable[Row], where: str) -> Iterator[Row]:
    """Refuse a pixel size without a unit before any work, and name the rows whose size is no number."""
    faults = 0
    for row in listing:
        try:
            pixel_size_um(row["columns"])
        except ImageError as error:
            if (faults := faults + 1) <= WARNINGS_SHOWN:
                logger.warning("%s: %s, so it is not used", row["name"], error)
        except FabcError as error:
            raise FabcError(f"{where}: {error}") from None
        yield row
    if faults > WARNINGS_SHOWN:
        logger.warning("%d more pixel sizes are not used", faults - WARNINGS_SHOWN)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in RECORDED_PACKAGES}
    return {**packages, "opencv": cv2.__version__, "python": platform.python_version()}
