"""Lengths in microns, from a pixel size that makes sense for the eye that was photographed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fabc_dask.findings.columns import MEASURED

# In microns, and wide of any eye or camera: a disc is about 1,800 across, and a field of 45° about 13,000.
POSSIBLE = {
    "disc_diameter_px": ("the disc", 900, 3_400),
    "fov_diameter": ("the field of view", 2_000, 32_000),
    "calibre_px": ("the mean vessel", 5, 1_000),
}
STEMS = [column.name.removesuffix("_um") for column in MEASURED if column.name.endswith("_um")]


def checked_pixel_size(table: Any, pixel_size_um: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The pixel size, or NaN where it is unknown or impossible, and the reason where it is impossible.

    `table` is a DataFrame, or one row as a mapping. It may lack columns.
    """
    given = np.asarray(pixel_size_um, float)
    sizes, reasons = given, np.full(given.shape, "", object)
    for name, (what, least, most) in POSSIBLE.items():
        microns = _column(table, name) * sizes
        wrong = (microns < least) | (microns > most)
        reasons, sizes = np.array(np.broadcast_to(reasons, wrong.shape)), np.where(wrong, np.nan, sizes)
        reasons[wrong] = [
            f"a pixel of {size:g} µm would make {what} {across / 1000:.3g} mm across"
            for size, across in zip(np.broadcast_to(given, wrong.shape)[wrong], microns[wrong], strict=True)
        ]
    return sizes, reasons


def in_microns(table: Any, pixel_size_um: ArrayLike | None) -> dict[str, np.ndarray]:
    """Each `_um` column, to six figures, and `microns_reason`."""
    sizes, reasons = checked_pixel_size(table, pixel_size_um)
    lengths = {f"{stem}_um": _column(table, f"{stem}_px") * sizes for stem in STEMS}
    return {name: _six_figures(values) for name, values in lengths.items()} | {"microns_reason": reasons}


def _column(table: Any, name: str) -> np.ndarray:
    return np.asarray(table.get(name), float)


def _six_figures(values: np.ndarray) -> np.ndarray:
    scale = 10 ** (5 - np.floor(np.log10(values.clip(1e-9))))
    return np.asarray(np.rint(values * scale) / scale)
