"""Measure one mask that is in memory."""

from typing import NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from fabc_dask.api.inputs import mask_from, photograph_from
from fabc_dask.errors import ImageError
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.examine import measure_mask
from fabc_dask.imaging.masks import as_binary, as_mask
from fabc_dask.sources.decode.labels import MAX_VESSEL_SHARE


class Measured(NamedTuple):
    """A mask's measurements by name, and a row for each of its segments. NaN is what cannot be measured."""

    summary: pd.Series
    segments: pd.DataFrame


def measure(
    mask: ArrayLike,
    *,
    photograph: ArrayLike | None = None,
    fov: ArrayLike | None = None,
    pixel_size_um: float | None = None,
    bright_vessels: bool = False,
) -> Measured:
    """Measure one mask, in which vessels are bright.

    Parameters
    ----------
    mask : array or PIL.Image
        The vessels, (y, x).
    photograph : array or PIL.Image, optional
        Gives the calibre, between the vessels' edges there, and the field of view.
    fov : array, optional
        The field of view. Without it or a photograph, density and the other shares of it are NaN.
    pixel_size_um : float, optional
        The side of a pixel in microns, for `calibre_um`.
    bright_vessels : bool
        The photograph is an angiogram.

    Returns
    -------
    summary : Series
        The measurements, named as the columns of a results table.
    segments : DataFrame
        A row for each stretch of vessel between junctions or ends.

    Examples
    --------
    >>> summary, segments = fabc_dask.measure(mask, photograph=photograph)
    >>> print(summary["vessel_density"].round(1))
    0.1
    """
    vessels = as_binary(mask_from(mask))
    picture = None if photograph is None else photograph_from(photograph)
    if picture is not None and picture.shape[:2] != vessels.shape:
        raise ImageError(f"the mask has shape {vessels.shape}, but the photograph has {picture.shape[:2]}")
    if (share := vessels.mean()) > MAX_VESSEL_SHARE:
        raise ImageError(f"the mask marks {share:.0%} of the image as vessel: is it inverted?")
    if pixel_size_um is not None and not pixel_size_um > 0:
        raise ValueError(f"pixel_size_um must be positive, not {pixel_size_um}")
    given = None if fov is None else as_mask(mask_from(fov), vessels.shape)
    found = measure_mask(Anatomy(vessels), picture, given, pixel_size_um, bright_vessels)[0].measurements
    summary, segments = found.summary, found.segments
    return Measured(
        pd.Series({name: value for name, value in summary.items() if not isinstance(value, str)}),
        pd.DataFrame(segments).rename_axis("segment"),
    )
