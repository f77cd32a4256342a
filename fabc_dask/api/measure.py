"""Measure one mask that is in memory."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image

from fabc_dask.anatomy.disc import Disc
from fabc_dask.anatomy.retina import Point
from fabc_dask.api.inputs import mask_from, photograph_from
from fabc_dask.errors import ImageError
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.columns import DETAILS
from fabc_dask.findings.drawing import round_disc
from fabc_dask.findings.examine import measure_mask
from fabc_dask.findings.measurements import Measurements
from fabc_dask.imaging.masks import as_binary, as_mask
from fabc_dask.sources.decode.labels import MAX_DISC_SHARE, MAX_VESSEL_SHARE, Vessels, vessels_in


class _Tables(NamedTuple):
    summary: pd.Series
    segments: pd.DataFrame


class Measured(_Tables):
    """A mask's measurements by name, and a row for each of its segments. NaN is what cannot be measured.

    It unpacks as `summary, segments`, and also has `reasons`, `details` and `nodes`.
    """

    reasons: dict[str, str]
    details: pd.DataFrame
    nodes: pd.DataFrame


def measure(
    mask: ArrayLike,
    *,
    photograph: ArrayLike | None = None,
    fov: ArrayLike | None = None,
    disc: ArrayLike | None = None,
    fovea: tuple[float, float] | None = None,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> Measured:
    """Measure one mask, in which vessels are bright.

    Parameters
    ----------
    mask : array or PIL.Image
        The vessels, (y, x) or (y, x, colour). Arteries may be red or 1, veins blue or 2, and crossings green
        or 3.
    photograph : array or PIL.Image, optional
        Gives the calibre, between the vessels' edges there. It also gives whatever else is not given: the
        field of view, arteries and veins, the disc and the fovea.
    fov : array, optional
        The field of view. Without it or a photograph, density and the other shares of it are NaN.
    disc : array or (x, y, diameter), optional
        The optic disc, as a mask or as a circle in pixels.
    fovea : (x, y), optional
        The fovea, in pixels.
    pixel_size_um : float, optional
        The side of a pixel in microns, for the `_um` values.
    bright_vessels : bool
        The photograph is an angiogram.

    Returns
    -------
    summary : Series
        The measurements, named as the columns of a results table.
    segments : DataFrame
        A row for each stretch of vessel between branchings or ends, with its `centreline` as (x, y) points.

    The result's attribute `reasons` says why values are empty, `details` is the second table, and `nodes`
    has the graph's nodes.

    Examples
    --------
    >>> summary, segments = fabc_dask.measure(mask, photograph=photograph)
    >>> print(summary["vessel_density"].round(1))
    0.1
    >>> fabc_dask.measure(mask).reasons["zone_b_reason"]
    'no disc'
    """
    vessels, types = _vessels(mask)
    picture = None if photograph is None else photograph_from(photograph)
    if picture is not None and picture.shape[:2] != vessels.shape:
        raise ImageError(f"the mask has shape {vessels.shape}, but the photograph has {picture.shape[:2]}")
    if (share := vessels.mean()) > MAX_VESSEL_SHARE:
        raise ImageError(f"the mask marks {share:.0%} of the image as vessel: is it inverted?")
    if pixel_size_um is not None and not pixel_size_um > 0:
        raise ValueError(f"pixel_size_um must be positive, not {pixel_size_um}")
    if fovea is not None and not (np.shape(fovea) == (2,) and np.isfinite(fovea).all()):
        raise ValueError(f"fovea must be two numbers, x and y, not {fovea!r}")
    frame = None if fov is None else as_mask(mask_from(fov), vessels.shape)
    circle = None if disc is None else _disc(disc, vessels.shape)
    given = Anatomy(vessels, types, circle, None if fovea is None else Point(*map(float, fovea)))
    return _tables(measure_mask(given, picture, frame, pixel_size_um, bright_vessels)[0].measurements)


def _vessels(mask: Any) -> Vessels:
    pixels = np.asarray(
        mask.convert("RGB") if isinstance(mask, Image.Image) and mask.mode[0] in "PC" else mask
    )
    is_coloured = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    if pixels.size and (is_coloured or (pixels.ndim == 2 and pixels.dtype.kind in "iu")):
        return vessels_in(pixels)
    return Vessels(as_binary(pixels), None)


def _disc(disc: Any, shape: tuple[int, ...]) -> Disc:
    given = np.asarray(mask_from(disc))
    if given.ndim < 2:
        if given.shape != (3,) or not np.isfinite(given).all() or given[2] <= 0:
            raise ValueError(f"disc must be a mask, or x, y and a positive diameter, not {disc!r}")
        return round_disc(*given.tolist())
    y, x = np.nonzero(inside := as_binary(given))
    if inside.shape != shape:
        raise ImageError(f"the mask has shape {shape}, but the disc has {inside.shape}")
    if not 0 < inside.mean() <= MAX_DISC_SHARE:
        raise ImageError(f"the disc covers {inside.mean():.0%} of the image: is it empty, or inverted?")
    return round_disc(float(x.mean()), float(y.mean()), 2 * math.sqrt(len(x) / math.pi))


def _tables(found: Measurements) -> Measured:
    words = {name: value for name, value in found.summary.items() if isinstance(value, str)}
    segments = pd.DataFrame(found.segments).rename_axis("segment")
    segments["centreline"] = pd.Series(np.split(found.centrelines, found.offsets[1:])[:-1], dtype=object)
    measured = Measured(pd.Series(found.summary).drop(list(words)).astype(float), segments)
    measured.reasons = {name: reason for name, reason in words.items() if reason}
    measured.details = pd.DataFrame(DETAILS).assign(value=found.details).dropna().reset_index(drop=True)
    measured.nodes = pd.DataFrame(found.nodes).rename_axis("node")
    return measured
