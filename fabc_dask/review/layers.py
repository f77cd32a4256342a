"""What the page is sent of a photograph. All of it is cut to the retina."""

from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
import simplejpeg

from fabc_dask.findings.columns import SEGMENT
from fabc_dask.findings.drawing import Marks, circle_of
from fabc_dask.findings.microns import checked_pixel_size
from fabc_dask.findings.retina import Retina
from fabc_dask.imaging.scale import Window
from fabc_dask.report.overlay import COLOURS, MARK_NAMES, OPACITY, tint
from fabc_dask.review.desk import Sheet
from fabc_dask.review.server import Content
from fabc_dask.store.png import png_bytes

THUMBNAIL_SIDE, LARGE_PIXELS = 360, 4_000_000
SEGMENT_TITLES = {
    "type": "Type",
    "calibre_px": "Calibre (px)",
    "calibre_um": "Calibre (µm)",
    "zone_b_calibre_px": "Calibre in zone B (px)",
    "length_px": "Length (px)",
    "tortuosity": "Tortuosity",
    "branching_angle": "Branching angle (°)",
}


def picture(retina: Retina) -> Content:
    """At full size. Only a large one, whose vessels are many pixels wide, has its colours halved."""
    colours = "420" if retina.area.size > LARGE_PIXELS else "444"
    return Content("image/jpeg", simplejpeg.encode_jpeg(retina.photograph, 95, colorsubsampling=colours))


def thumbnail(retina: Retina, marks: Marks | None) -> Content:
    span = max(cv2.boundingRect(retina.area.view(np.uint8))[2:])
    window = Window.around(retina.area, span, min(span, THUMBNAIL_SIDE))
    small = window.to_working(retina.photograph if marks is None else tint(retina, marks))
    return Content("image/jpeg", simplejpeg.encode_jpeg(small, 85))


def vessel_layer(sheet: Sheet, layers: Collection[str]) -> Content:
    """A type whose own layer is off is still shown as a vessel, if that layer is on."""

    def colour(name: str) -> tuple[int, ...]:
        is_on = {"crossing": {"artery", "vein"} & {*layers}, "left_out": layers}.get(name, name in layers)
        shown = name if is_on else "vessels" if "vessels" in layers else None
        return (*COLOURS[shown], round(255 * OPACITY)) if shown else (0, 0, 0, 0)

    palette = np.array([(0, 0, 0, 0), *map(colour, MARK_NAMES)], np.uint8)
    marks = sheet.drawing.marks * sheet.case.retina.area.view(np.uint8)
    return Content("image/png", png_bytes(marks, palette[:, :3].tobytes(), palette[:, 3].tobytes()))


def landmarks(sheet: Sheet) -> dict[str, Any]:
    _, disc, fovea = sheet.drawing
    return {
        "problem": "",
        "box": cv2.boundingRect(sheet.case.retina.area.view(np.uint8)),
        "disc": circle_of(disc),
        "outline": disc and disc.outline.round(1).tolist(),
        "fovea": fovea and list(map(float, fovea)),
    }


def segments(sheet: Sheet) -> list[dict[str, Any]]:
    """Each with its centreline, its two edges as one SVG path, and its numbers."""
    found, case = sheet.findings.measurements, sheet.case
    x, y = np.rint(found.centrelines).astype(int).T
    is_shown = case.retina.area[
        y.clip(0, len(case.retina.area) - 1), x.clip(0, case.retina.area.shape[1] - 1)
    ]
    given = case.layout.pixel_size(case.row["columns"]) or case.original.pixel_size_um
    pixel_size = float(checked_pixel_size(found.summary | {"fov_diameter": case.diameter}, given)[0])
    points, edges = (each.astype(float).round(1) for each in (found.centrelines, found.edges))
    edges[~is_shown] = np.nan

    def described(number: int, values: tuple[Any, ...]) -> dict[str, Any]:
        own, record = (
            slice(*found.offsets[number : number + 2]),
            dict(zip(SEGMENT.names or (), values, strict=True)),
        )
        record["calibre_um"] = record["calibre_px"] * pixel_size
        cells = {name: record[name] for name in SEGMENT_TITLES if record[name] == record[name]}  # Not NaN.
        return {
            "line": points[own][is_shown[own]].tolist(),
            "edges": _path(edges[own, 0]) + _path(edges[own, 1]),
            "cells": [
                (SEGMENT_TITLES[name], cell) for name, cell in cells.items() if cell not in ("", np.inf)
            ],
            "width": cells.get("calibre_px", 0),
            **{name: record[name] for name in ("type", "parent", "zone_b")},
        }

    return [described(*each) for each in enumerate(found.segments.tolist())]


def _path(points: np.ndarray) -> str:
    """A line that is broken where a point is NaN."""
    is_known = ~np.isnan(points[:, 0])
    moves = np.where(np.append(False, is_known[:-1]), "L", "M")[is_known].tolist()
    return "".join(f"{move}{x} {y}" for move, (x, y) in zip(moves, points[is_known].tolist(), strict=True))
