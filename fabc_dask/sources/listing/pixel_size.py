"""A pixel size in a manifest, whose unit is in its column's name."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.listing.manifest import column_key

_PIXEL_SIZE = re.compile(r"(?:pixel|px)(?:size|spacing|pitch|width|scale)")
_UNIT_PER_PIXEL = re.compile(r"mpp|(?:[uμm]m|micro[a-z]+?)(?:per)?(?:pixel|px)")
_UNITS = re.compile(r"(?P<um>[uμ]m|micromet(?:er|re)s?|microns?|mpp)|(?P<mm>mm|millimet(?:er|re)s?)")
_MICRONS: dict[str | None, float] = {"um": 1.0, "mm": 1000.0}
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "unknown")


def pixel_size_um(columns: Mapping[str, str]) -> float | None:
    """Return a row's pixel size in micrometres, or None if it has none.

    Raises FabcError if a pixel size column has no unit in its name, and ImageError if this row's value is
    not a positive number or two columns disagree.
    """
    sizes = {}
    for name, text in columns.items():
        if (unit := _micrometres_per_unit(name)) and text.strip().lower() not in _NO_VALUE:
            number = unicodedata.normalize("NFKC", text).replace(",", ".")  # No size is in thousands.
            if (repeated := _UNITS.search(number := number.casefold())) and _MICRONS[
                repeated.lastgroup
            ] == unit:
                number = number.rstrip().removesuffix(repeated[0])
            try:
                sizes[name] = float(number) * unit
            except ValueError:
                sizes[name] = math.nan
            if not 0 < sizes[name] < math.inf:
                raise ImageError(f"the pixel size {text!r} in column {name!r} is not a positive number")
    if sizes and not math.isclose(min(sizes.values()), max(sizes.values()), rel_tol=0.01):
        raise ImageError(f"the columns {' and '.join(map(repr, sizes))} give different pixel sizes")
    return next(iter(sizes.values()), None)


@lru_cache(maxsize=1024)
def _micrometres_per_unit(name: str) -> float | None:
    """Return the unit of a pixel size column, or None for any other column."""
    key = column_key(name)
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).casefold()
    words = re.findall(r"[^\W\d_]+", re.sub(r"pixels?|px|size|spacing|pitch|width|scale|per", " ", spaced))
    units = {match.lastgroup for word in words if (match := _UNITS.fullmatch(word))}
    if units and re.search(r"(pixels?|px)[ _]?(per|/)", spaced):
        raise FabcError(f"the column {name!r} counts pixels per length: give 'pixel_size_um' instead")
    is_named = _PIXEL_SIZE.search(key)
    if len(units) == 1 and (is_named or _UNIT_PER_PIXEL.search(key) or key.startswith("resolution")):
        return _MICRONS[units.pop()]
    if is_named:
        raise FabcError(
            f"the column {name!r} needs one unit in its name, such as 'pixel_size_um' or 'pixel_size_mm'"
        )
    return None
