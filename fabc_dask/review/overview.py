"""What the page is told of the table as a whole."""

from typing import Any

from fabc_dask.findings.columns import COLUMNS, REVIEWED, Column
from fabc_dask.report.review_page import read_passed_over
from fabc_dask.review.results import OpenResults
from fabc_dask.store import urls
from fabc_dask.store.result_files import PASSED_OVER
from fabc_dask.vessels.equivalents import ZONES

COUNTED = ("status", "quality", "decision", "corrected")
# Shown with a photograph's numbers, unless they are empty.
REMARKS = (
    "error",
    "quality_reasons",
    "set_aside",
    "duplicate_of",
    "corrected",
    "eye_side",
    "centring",
    "zone_b_reason",
)
# At first, so many measurements and so many of the manifest's columns are shown.
FIRST_MEASUREMENTS = (
    "avr",
    "crae_px",
    "crve_px",
    "vessel_density",
    "fractal_dimension",
    "tortuosity",
    "quality_score",
)
GIVEN_SHOWN = 4
TITLES = {"zone_b_reason": "Why no AVR"}


def present(results: OpenResults, names: tuple[str, ...]) -> list[str]:
    """Those of our columns that this table has, by their names in it."""
    return [results.own(name) for name in names if results.own(name) in results.own_columns]


def first_shown(results: OpenResults) -> list[str]:
    return [*present(results, FIRST_MEASUREMENTS), *results.given_names[:GIVEN_SHOWN]]


def describe(results: OpenResults) -> dict[str, Any]:
    ours = {results.own(column.name): column for column in (*COLUMNS.values(), *REVIEWED)}
    declared = {name: column for name, column in ours.items() if name in results.own_columns}
    passed_over = 0
    if results.folder.exists(PASSED_OVER):
        with results.folder.reading(PASSED_OVER) as csv:
            passed_over = read_passed_over(csv).reasons.total
    return {
        "folder": urls.base_name(results.folder.url),
        "columns": [_column(name, declared.get(name)) for name in results.finder.names],
        "shown": first_shown(results),
        "remarks": present(results, REMARKS),
        "sort": present(results, ("quality_score", "source"))[0],
        "zone_radii": sorted({radii for zone in ZONES.values() for radii in zone}),
        "passed_over": passed_over,
    }


def _column(name: str, declared: Column | None) -> dict[str, Any]:
    if declared is None:
        return {"name": name, "title": name, "places": None, "numeric": False, "meaning": "From the manifest"}
    plain_title = TITLES.get(name, name.replace("_", " ").capitalize())
    return {
        "name": name,
        "title": declared.title if declared.heading else plain_title,
        "places": declared.places if declared.heading else None,
        "numeric": declared.dtype != "string",
        "meaning": declared.meaning.replace("`", ""),
    }
