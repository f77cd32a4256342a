"""What the page is sent of a photograph. All of it is cut to the retina."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
import simplejpeg

from fabc_dask.findings.drawing import Marks, circle_of
from fabc_dask.findings.retina import Retina
from fabc_dask.imaging.scale import Window
from fabc_dask.report.overlay import COLOURS, MARK_NAMES, OPACITY, tint
from fabc_dask.review.desk import Sheet
from fabc_dask.review.server import Content
from fabc_dask.store.png import png_bytes

THUMBNAIL_SIDE, LARGE_PIXELS = 360, 4_000_000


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
    return []
