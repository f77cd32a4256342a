"""Show how CRAE, CRVE and AVR came about: the zones, the vessels that were chosen, and their edges."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.measurements import Measurements
from fabc_dask.findings.retina import Retina
from fabc_dask.report.overlay import COLOURS
from fabc_dask.vessels.equivalents import MARGIN, ZONES

SIDE, CAPTION = 1200, 44  # Pixels.
SHOWN = 5.2  # Disc radii from its centre.
_BITS = 4
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def explain(retina: Retina, anatomy: Anatomy, measurements: Measurements) -> NDArray[np.uint8]:
    """The retina around the disc, or all of it if there is none, in RGB and with a caption.

    A chosen vessel has its edges drawn within zone B, and its width there in the photograph's pixels.
    """
    if disc := anatomy.disc:
        centre, reach = np.array(disc.centre), SHOWN * disc.diameter / 2
    else:
        x, y, width, height = cv2.boundingRect(retina.area.view(np.uint8))
        centre, reach = np.array([x + width / 2, y + height / 2]), max(width, height, 1) / 2
    zoom = SIDE / 2 / reach
    matrix = np.column_stack([zoom * np.eye(2), SIDE / 2 - zoom * centre])
    picture = cv2.warpAffine(retina.photograph, matrix, (SIDE, SIDE), flags=cv2.INTER_CUBIC)

    def placed(points: np.ndarray) -> np.ndarray:
        return np.asarray(points * zoom + matrix[:, 2])

    def draw(points: np.ndarray, colour: str, thickness: int) -> None:
        """With a break at each NaN."""
        parts = np.split(placed(points), np.flatnonzero(np.isnan(points[:, 0])))
        lines = [np.rint(part[~np.isnan(part[:, 0])] * 2**_BITS).astype(np.int32) for part in parts]
        cv2.polylines(picture, [*filter(len, lines)], False, COLOURS[colour], thickness, cv2.LINE_AA, _BITS)

    labels = []
    if disc:
        draw(np.concatenate([disc.outline, disc.outline[:1]]), "disc", 1)
        turn = np.linspace(0, 2 * np.pi, 200)
        for radii in {*ZONES["zone_b"], *ZONES["zone_c"]}:
            draw(
                centre + radii * disc.diameter / 2 * np.column_stack([np.cos(turn), np.sin(turn)]), "zones", 1
            )
    lines, edges = (np.split(each, measurements.offsets[1:-1]) for each in measurements[3:5])
    for segment, line, sides in zip(measurements.segments, lines, edges, strict=False):
        colour = str(segment["type"]) or "vessels"
        draw(line, colour, 1)
        if disc and segment["zone_b"]:
            inner, outer = ZONES["zone_b"]
            distances = np.hypot(*(line - centre).T) / (disc.diameter / 2)
            inside = (distances >= min(inner, distances.max() - MARGIN / 2)) & (distances <= outer)
            for side in np.where(inside[:, None, None], sides, np.nan).transpose(1, 0, 2):
                draw(side, colour, 2)
            at = placed(line[np.abs(distances - outer).argmin()])
            labels.append((f"{segment['zone_b_calibre_px']:.1f}", at + np.array([8, -8]), colour))
    shown = cv2.warpAffine(retina.area.view(np.uint8), matrix, (SIDE, SIDE), flags=cv2.INTER_NEAREST)
    picture = np.pad(picture * shown[..., None], ((0, CAPTION), (0, 0), (0, 0)))
    for text, at, colour in labels:
        _write(picture, text, at, COLOURS[colour])
    _write(picture, _caption(measurements.summary), np.array([12, SIDE + CAPTION - 14]), COLOURS["zones"])
    return np.asarray(picture, np.uint8)


def _caption(summary: dict) -> str:
    if reason := summary["zone_b_reason"]:
        return f"No AVR: {reason}"
    return (
        "Zone B: CRAE {crae_px:.1f} px from {zone_b_arteries:.0f} arteries, "
        "CRVE {crve_px:.1f} px from {zone_b_veins:.0f} veins, AVR {avr:.3f}, {zone_b_in_view:.0%} in view"
    ).format(**summary)


def _write(picture: np.ndarray, text: str, at: np.ndarray, colour: tuple[int, ...]) -> None:
    x, y = np.rint(at).astype(int).tolist()
    (width, height), below = cv2.getTextSize(text, _FONT, 0.65, 1)
    cv2.rectangle(picture, (x - 2, y - height - 2), (x + width + 2, y + below), (0, 0, 0), cv2.FILLED)
    cv2.putText(picture, text, (x, y), _FONT, 0.65, colour, 1, cv2.LINE_AA)
