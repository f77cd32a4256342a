"""Labels of vessels and discs, and field-of-view masks, however they were saved."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.imaging.vessel_types import marked_types
from fabc_dask.sources.decode.photograph import naming, read_pixels

MIN_VESSEL_SHARE, MAX_VESSEL_SHARE = 0.001, 0.35
MIN_FOV_SHARE = 0.05
MAX_DISC_SHARE = 0.25

_MASKS_LOOKED_AT = 5
_MAX_CLASSES = 8
_BLACK = 8
_MAX_SHADED_SHARE = 0.25
_MIN_FOV_SOLIDITY = 0.8
_MIN_DISC_FILL = 0.5  # Of its bounding box, of which an ellipse fills 0.79.
_PHOTOGRAPH = "this is shaded like a photograph, and is no label or mask"


class Vessels(NamedTuple):
    """A boolean plane, and the type of each of its pixels if the file marks arteries and veins."""

    mask: np.ndarray
    types: np.ndarray | None


def read_label(url: str, shape: tuple[int, ...] | None, least: float = MIN_VESSEL_SHARE) -> np.ndarray:
    """Return the vessels marked at `url` as a boolean plane, of which they must be the share `least`.

    `shape` is the photograph's, if there is one.
    """
    with naming(url):
        return _vessels(_read(url, shape, "label"), least)


def read_vessels(url: str, shape: tuple[int, ...] | None, least: float = MIN_VESSEL_SHARE) -> Vessels:
    """As `read_label`, with the arteries and veins."""
    with naming(url):
        return vessels_in(_read(url, shape, "label"), least)


def vessels_in(pixels: np.ndarray, least: float = 0) -> Vessels:
    """The vessels and their types in (H, W) or (H, W, C) pixels, as their file would be read."""
    mask = _vessels(np.atleast_3d(pixels), least)
    return Vessels(mask, marked_types(pixels, mask))


def read_types(url: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the types in a file that must mark arteries and veins."""
    if (types := read_vessels(url, shape).types) is None:
        with naming(url):
            raise ImageError(
                "the label does not mark both arteries and veins: they must be red and blue, or 1 and 2"
            )
    return types


def read_disc(url: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the optic disc marked at `url`, filled or as a closed outline, as a boolean plane."""
    with naming(url):
        marks = _marks(_read(url, shape, "disc label"))
        if not marks.any():
            raise ImageError("the disc label is empty")
        if (disc := _disc(marks)) is None:
            raise ImageError(
                "the disc label is not one small, round region: is it inverted, or a label of something "
                "else? The disc must be bright on black"
            )
        return disc


def read_fov_mask(url: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the field of view marked at `url` as a boolean plane. `shape` is the photograph's."""
    with naming(url):
        pixels = _read(url, shape, "field-of-view mask")
        fov = _marks(pixels)
        area = np.count_nonzero(fov)
        if area < MIN_FOV_SHARE * fov.size:
            raise ImageError(
                f"the field-of-view mask is empty or inverted: it covers {area / fov.size:.1%} of the image"
            )
        if _is_ragged(fov):
            raise ImageError(
                "the field-of-view mask is not one solid region: is it inverted, or a vessel label? "
                "The field of view must be bright on black"
            )
        inside = pixels[::4, ::4][fov[::4, ::4]].astype(np.float32)
        uneven = np.abs(inside - np.median(inside, axis=0)).max(axis=1) > 0.04 * inside.max()
        if uneven.mean() > _MAX_SHADED_SHARE:
            raise ImageError(_PHOTOGRAPH)
        return fov


def hold_vessels(urls: Sequence[str]) -> bool:
    """Tell "masks" of vessels from those of fields of view."""
    return _most(urls, lambda _, marks: marks.mean() <= MAX_VESSEL_SHARE and _is_ragged(marks))


def hold_types(urls: Sequence[str]) -> bool:
    return _most(
        urls,
        lambda pixels, marks: marks.mean() <= MAX_VESSEL_SHARE and marked_types(pixels, marks) is not None,
    )


def hold_discs(urls: Sequence[str]) -> bool:
    """A dark photograph's disc is as bright and round, but the rest of it is not black."""
    return _most(
        urls, lambda pixels, marks: _disc(marks) is not None and np.mean(pixels[~marks][:, 0] > _BLACK) < 0.05
    )


def _most(urls: Sequence[str], test: Callable[[np.ndarray, np.ndarray], Any]) -> bool:
    """Whether the majority of a few files pass a test of their pixels and their marks."""
    votes = 0
    for url in urls[:: len(urls) // _MASKS_LOOKED_AT + 1]:
        with suppress(ImageError):  # Reading it for its image will say what is wrong.
            marks = _marks(pixels := _read(url, None, "mask"))
            if marks.any():
                votes += 1 if test(pixels, marks) else -1
    return votes > 0


def _disc(marks: np.ndarray) -> np.ndarray | None:
    """With its inside filled, if it is one small, round region."""
    from scipy.ndimage import binary_fill_holes, find_objects

    [box], disc = find_objects(marks.view(np.uint8)), np.zeros_like(marks)
    disc[box] = binary_fill_holes(marks[box])
    return disc if disc.mean() <= MAX_DISC_SHARE and disc[box].mean() >= _MIN_DISC_FILL else None


def _vessels(pixels: np.ndarray, least: float) -> np.ndarray:
    vessels = _marks(pixels)
    share = np.count_nonzero(vessels) / vessels.size
    if share < least:
        raise ImageError(f"the label is empty, or nearly so: it marks {share:.2%} of the image as vessel")
    if share > MAX_VESSEL_SHARE:
        raise ImageError(
            f"the label marks {share:.0%} of the image as vessel, which is implausible: is it inverted, "
            "or a field-of-view mask? Vessels must be bright on black"
        )
    return vessels


def _is_ragged(marks: np.ndarray) -> bool:
    rows = marks[marks.any(axis=1)]
    spanned = (rows.shape[1] - rows.argmax(axis=1) - rows[:, ::-1].argmax(axis=1)).sum()
    return bool(np.count_nonzero(rows) < _MIN_FOV_SOLIDITY * spanned)


def _read(url: str, shape: tuple[int, ...] | None, what: str) -> np.ndarray:
    pixels = np.atleast_3d(read_pixels(url))
    height, width = pixels.shape[:2]
    if shape and (height, width) != tuple(shape[:2]):
        raise ImageError(
            f"the {what} is {width} x {height} pixels, but its photograph is {shape[1]} x {shape[0]}"
        )
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ImageError(f"the {what} holds NaN or infinite values")
    return pixels


def _marks(pixels: np.ndarray) -> np.ndarray:
    channels = pixels.shape[2]
    # The brightest channel, since pure blue (veins) is nearly black in luminance.
    level = pixels[..., 0]
    if channels >= 3:
        level = np.maximum(np.maximum(level, pixels[..., 1]), pixels[..., 2])
    if channels in (2, 4) and (alpha := pixels[..., -1]).min() != alpha.max():
        opaque = alpha > alpha.max() / 2
        shown = level[opaque]
        # Strokes of any colour on a clear layer, or else a picture with some of its background cut away.
        is_layer = opaque.mean() <= MAX_VESSEL_SHARE or shown.min() >= shown.max() / 2
        level = alpha if is_layer else level * opaque
    return _binarise(level)


def _binarise(level: np.ndarray) -> np.ndarray:
    if level.dtype == bool:
        return np.ascontiguousarray(level.view(np.uint8) != 0)  # Pillow's True is 255
    low, high = float(level.min()), float(level.max())
    if low == high:
        return np.full(level.shape, high > 0)
    if high - low <= _MAX_CLASSES and level.dtype.kind != "f":  # class numbers
        return np.ascontiguousarray(level > low)
    if (
        len(np.unique(level[(level > low) & (level < high)])) < _MAX_CLASSES
    ):  # one tone for each class, and nothing blurred
        return np.ascontiguousarray(level > low + (high - low) / (2 * _MAX_CLASSES))
    midtones = (level > low + 0.15 * (high - low)) & (level < low + 0.7 * (high - low))
    if midtones.mean() > _MAX_SHADED_SHARE:
        raise ImageError(_PHOTOGRAPH)
    return np.ascontiguousarray(level > (low + high) / 2)
