"""Tell the colour of a photograph's surround, and the padding around the picture."""

from collections.abc import Iterator

import cv2
import numpy as np

SAME_COLOUR = 12  # grey levels within which two patches are one surround
PALE = 160  # the blue of paper, which a retina has only in its disc and lesions

Window = tuple[slice, slice]


def contrast_with(pixels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return the largest difference of any channel of (H, W, 3) pixels from a colour."""
    red, green, blue = cv2.split(cv2.absdiff(pixels, (*colour.tolist(), 0)))  # type: ignore[call-overload]
    return cv2.max(cv2.max(red, green), blue)


def _corners(picture: np.ndarray) -> np.ndarray:
    """Return the (4, 3) colours just inside the corners."""
    inset = min(picture.shape[:2]) // 60
    near, far = slice(inset, inset + 3), slice(-inset - 3, -inset or None)
    patches = np.stack([picture[rows, columns] for rows in (near, far) for columns in (near, far)])
    return row_medians(patches.reshape(4, -1, 3)).astype(int)


def row_medians(values: np.ndarray) -> np.ndarray:
    """Return the upper median along axis 1. On arrays this small, `np.median` is mostly overhead."""
    return np.sort(values, axis=1)[:, values.shape[1] // 2]


def _is_reddish(colours: np.ndarray) -> np.ndarray:
    """As a retina is. Cream paper is too pale."""
    red, blue = colours[..., 0].astype(int), colours[..., 2]
    return (red - blue > 3 * SAME_COLOUR) & (blue < PALE)


def surrounds(picture: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the distinct colours of the corners: the commonest first, and of those the darkest.

    A reddish corner is retina, not surround.
    """
    corners = _corners(picture)
    alike = np.abs(corners[:, None] - corners).max(axis=2) <= SAME_COLOUR
    seen = _is_reddish(corners)
    for corner in np.lexsort((corners.sum(axis=1), -alike.sum(axis=1))):
        if not seen[corner]:
            seen |= alike[corner]
            yield corners[corner]


def search_windows(photograph: np.ndarray) -> list[Window]:
    """Return where to look for a rim, in order. The last is the whole picture, without any padding."""
    height, width = photograph.shape[:2]
    windows = []
    for colour in surrounds(photograph):
        rows = _longest_span(photograph, colour)
        columns = _longest_span(photograph[rows].swapaxes(0, 1), colour)
        inner = photograph[rows, columns]
        if inner.size == photograph.size or 50 * inner.size < photograph.size:  # no bands, or only a label
            continue
        if (np.abs(_corners(inner) - colour).max(axis=1) > 2 * SAME_COLOUR).sum() > 2:
            return [(rows, columns)]
        # The bands are the surround itself, and dark retina may reach into them.
        margin = max(inner.shape[:2]) // 2
        rows, columns = (slice(max(0, span.start - margin), span.stop + margin) for span in (rows, columns))
        if photograph[rows, columns].size < photograph.size:
            windows.append((rows, columns))
    return [*windows, (slice(0, height), slice(0, width))]


def reddish_window(photograph: np.ndarray) -> Iterator[Window]:
    """Yield the box of the largest reddish patch, if that is set in something else, as on a slide."""
    step = 1 + max(photograph.shape[:2]) // 640
    reddish = _is_reddish(photograph[::step, ::step]).view(np.uint8)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(reddish, cv2.MORPH_OPEN, np.ones((5, 5)))
    )
    for left, top, width, height, area in sorted(boxes[1:].tolist(), key=lambda box: box[-1])[-1:]:
        if 50 * area > reddish.size > width * height:
            yield np.s_[
                top * step : (top + height - 1) * step + 1, left * step : (left + width - 1) * step + 1
            ]


def _longest_span(picture: np.ndarray, colour: np.ndarray) -> slice:
    """Return the longest run of rows that are not of one colour, or all rows if there is none."""
    samples = np.ascontiguousarray(picture[:, :: 1 + picture.shape[1] // 48])
    busy = np.count_nonzero(contrast_with(samples, colour) > SAME_COLOUR, axis=1) > 1
    runs = np.flatnonzero(np.diff(busy, prepend=False, append=False)).reshape(-1, 2)
    return slice(*runs[np.diff(runs).argmax()].tolist()) if len(runs) else slice(0, len(picture))
