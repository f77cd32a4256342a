"""What `segment` and `measure` share: an output folder whose tables have a row for each input."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from fabc_dask.anatomy import shipped
from fabc_dask.errors import FabcError, ImageError
from fabc_dask.findings.columns import DEFINITIONS, SIZES, dtypes
from fabc_dask.runtime.batch.engine import OWN_ROWS, Listing, Summary, at_least_one, summarise, work_through
from fabc_dask.runtime.batch.inputs import Originals
from fabc_dask.runtime.batch.output import claim_output, other_definitions
from fabc_dask.runtime.batch.plan import LISTED
from fabc_dask.runtime.batch.worker import Task
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.runtime.corrections import update_corrections
from fabc_dask.runtime.progress import logger
from fabc_dask.sources.listing.inputs import PassedOver
from fabc_dask.sources.listing.manifest import SUBJECT_COLUMNS, column_key
from fabc_dask.sources.listing.pixel_size import pixel_size_um
from fabc_dask.store import result_files, urls
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.results import Results
from fabc_dask.store.settings import RUN

if TYPE_CHECKING:
    import pandas as pd

RECORDED_PACKAGES = ("fabc-dask", "numpy", "numba", "scipy", "pillow", "zarr", "dask")
WARNINGS_SHOWN = 10
A_DATAFRAME = "a DataFrame"


def as_inputs(given: Any) -> list[Any]:
    """A list of absolute URLs and DataFrames."""
    several = not isinstance(given, str | os.PathLike) and not hasattr(given, "columns")
    return [
        each if hasattr(each, "columns") else urls.absolute(each) for each in (given if several else [given])
    ]


def results_layout(settings: Mapping[str, Any]) -> Results:
    return Results(settings, given_pixel_size, _given_subject)


def present_definitions() -> str:
    """The networks' weights are a part of them."""
    return f"{DEFINITIONS}-{shipped.digest()[:8]}"


def why_outdated(folder: Folder, layout: Results) -> str:
    """Why no row of a segmentation job may be measured again on its own. Empty if one may."""
    if layout.definitions == (present_definitions() if layout.settings["measurements"] else None):
        return ""
    return other_definitions(folder, "segment")


def fill_tables(
    command: str,
    inputs: Sequence[Any],
    listing: Listing,
    task: Task,
    layout: Results,
    folder: Folder,
    *,
    about: Mapping[str, Any],
    also_reads: Sequence[str] = (),
    readmit: bool,
    remeasure: bool,
    load: bool,
    timeout: float,
    cluster: Cluster | None,
) -> pd.DataFrame | Summary:
    """Do the work and write the tables. Return the inputs' rows or, unless they are to `load`, a summary."""
    shown = [urls.printable(each) if isinstance(each, str) else A_DATAFRAME for each in inputs]
    where = ", ".join(shown[:3]) or "no input"
    measures = layout.settings.get("measurements", True)
    listing = at_least_one(_checked(listing, where) if measures else listing, where)

    def publish(ledger: Ledger) -> None:
        if layout.has_masks:
            update_corrections(ledger, layout)
        _write_passed_over(ledger)
        publish_results(layout, ledger)

    with claim_output(folder, command, layout.settings, result_files.NAMES, remeasure) as lease:
        folder.write_json(
            RUN, {"inputs": shown, **about, "settings": layout.settings, "versions": _versions()}
        )
        ledger = work_through(
            listing,
            task,
            layout,
            lease,
            inputs=[*also_reads, *(each for each in inputs if isinstance(each, str))],
            locate=Originals().locate if layout.has_masks else lambda _: None,
            publish=publish,
            readmit=readmit,
            timeout=timeout,
            cluster=cluster,
        )
    written = [result_files.CSV, result_files.REPORT] if layout.has_masks else [result_files.CSV]
    summary = summarise(ledger, " and ".join(urls.printable(folder / key) for key in written))
    return layout.table(ledger).load(OWN_ROWS) if load else summary


def publish_results(layout: Results, ledger: Ledger) -> None:
    from fabc_dask.runtime.review import write_report

    layout.publish(ledger)
    if layout.has_masks:
        write_report(ledger)


def sizes(pixels: np.ndarray, fov_diameter: float | None = None) -> dict[str, Any]:
    """The values of the columns `SIZES`."""
    diameter = fov_diameter and float(fov_diameter)
    return dict(zip(dtypes(SIZES), (*pixels.shape[:2], diameter, pixel_digest(pixels)), strict=True))


def given_pixel_size(cells: Mapping[str, str]) -> float | None:
    """The manifest's pixel size. It is applied as the tables are written, so a correction needs no work."""
    with suppress(FabcError):
        return pixel_size_um(cells)
    return None


def _given_subject(cells: Mapping[str, str]) -> str:
    return next((cell for name, cell in cells.items() if column_key(name) in SUBJECT_COLUMNS), "")


def _write_passed_over(ledger: Ledger) -> None:
    query = f"""SELECT name, reason FROM passed_over WHERE url NOT IN (SELECT url FROM listed WHERE barred)
        UNION ALL SELECT name, json_extract(line, '$.error') FROM rows
        WHERE status = 'passed over' AND {LISTED}"""
    result_files.write_passed_over(ledger.folder, ledger.sql.execute(query))
    if count := ledger.scalar(f"SELECT count(*) FROM ({query})"):
        logger.info(
            "passed over %d that are no images: see %s", count, ledger.folder / result_files.PASSED_OVER
        )


def _checked(listing: Listing, where: str) -> Iterator[Row | PassedOver]:
    """Refuse a pixel size without a unit before any work, and name the rows whose size is no number."""
    faults = 0
    for found in listing:
        try:
            if not isinstance(found, PassedOver):
                pixel_size_um(found["columns"])
        except ImageError as error:
            if (faults := faults + 1) <= WARNINGS_SHOWN:
                logger.warning("%s: %s, so it is not used", found["name"], error)  # type: ignore[call-overload]
        except FabcError as error:
            raise FabcError(f"{where}: {error}") from None
        yield found
    if faults > WARNINGS_SHOWN:
        logger.warning("%d more pixel sizes are not used", faults - WARNINGS_SHOWN)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in RECORDED_PACKAGES}
    return {**packages, "opencv": cv2.__version__, "python": platform.python_version()}
