"""Find the field of view (FOV): the part of a photograph that shows the retina.

No threshold tells dark retina from a dark surround, so the mask is a shape: the camera's circle, less
straight cuts and sharp-edged notches. It is found on a thumbnail, measured along a few short lines of the
photograph itself, and drawn at full size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.imaging.fov_shapes import Ellipse, fit_ellipse, fit_line

THUMBNAIL = 144  # px, the side of a square of the thumbnail's area
SAME_COLOUR = 12  # grey levels within which two patches are one surround
FAINTEST = 3  # grey levels of the faintest rim that counts
INSET = 0.0025  # of the radius: the blurred rim, which would be taken for a vessel
RAYS = 120

Window = tuple[slice, slice]


class _Scene(NamedTuple):
    """A photograph seen against one guess at the colour of its surround."""

    photograph: np.ndarray
    surround: np.ndarray
    contrast: np.ndarray  # thumbnail of the difference from the surround
    pitch: np.ndarray  # (x, y) pixels of the photograph in one of the thumbnail


def find_fov(photograph: np.ndarray) -> np.ndarray:
    """Return the (H, W) boolean field of view of a uint8 (H, W, 3) RGB photograph.

    A picture with no surround gets the whole frame. A blank one raises `ImageError`.
    """
    thumbnail = _thumbnail(photograph)
    if _is_blank(thumbnail):
        raise ImageError("the image is blank")
    fov = np.zeros(photograph.shape[:2], np.uint8)
    window = _without_padding(photograph)
    canvas, inner = fov[window], photograph[window]
    if inner.shape != photograph.shape:
        thumbnail = _thumbnail(inner)
    thumbnail = cv2.medianBlur(thumbnail, 3)
    pitch = np.divide(inner.shape[1::-1], thumbnail.shape[1::-1])
    scenes = [_Scene(inner, colour, _contrast(thumbnail, colour), pitch) for colour in _surrounds(thumbnail)]
    for scene in scenes:
        if (guess := _guess_rim(scene)) and (rim := _measure_rim(scene, guess)):
            _draw_rim(canvas, scene, rim)
            break
    else:
        scene = scenes[0]
        canvas[:] = 1
    _carve_notches(canvas, scene)
    return fov.view(bool)


def fov_diameter(fov: np.ndarray) -> float:
    """Return the diameter in pixels of the circle that an (H, W) mask is the whole or a part of.

    A mask with no arc gets that of the smallest circle around it: a borderless crop gets its diagonal.
    """
    step = max(1, round(np.sqrt(fov.size) / (2 * THUMBNAIL)))
    outline = _largest_outline((fov[::step, ::step] != 0).view(np.uint8))
    if not len(outline):
        raise ImageError("the field of view is empty")
    # Points on the bounding box belong to straight cuts.
    arcs = outline[((outline > outline.min(axis=0)) & (outline < outline.max(axis=0))).all(axis=1)]
    arcs = arcs[:: 1 + len(arcs) // 200]
    _, enclosing = cv2.minEnclosingCircle(outline)
    if fit := fit_ellipse(arcs, 1.0):
        rim, support = fit
        if support > 0.4 * len(arcs) and 0.85 < rim.radii.max() / enclosing < 1.5:
            return (2 * rim.radius + 0.9) * step  # an outline runs through the outermost pixels' centres
    return (2 * enclosing + 1) * step


def _thumbnail(photograph: np.ndarray) -> np.ndarray:
    """Average four pixels for each of the thumbnail's: reading them all would take most of the time."""
    height, width = photograph.shape[:2]
    scale = THUMBNAIL / np.sqrt(height * width)
    if scale >= 1:
        return photograph
    size = max(1, round(width * scale)), max(1, round(height * scale))
    samples = cv2.resize(photograph, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.resize(samples, size, interpolation=cv2.INTER_AREA)


def _is_blank(thumbnail: np.ndarray) -> bool:
    """Is it uniform, or dark with no more shape than its noise explains?"""
    patches = cv2.resize(thumbnail, (8, 8), interpolation=cv2.INTER_AREA)
    noise = cv2.norm(thumbnail, cv2.blur(thumbnail, (3, 3)), cv2.NORM_L1) / thumbnail.size
    shapeless = np.ptp(patches, axis=(0, 1)).max() < FAINTEST + noise
    return bool(shapeless and (noise < FAINTEST or patches.max() < 40))


def _contrast(pixels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return the largest difference of any channel of (H, W, 3) pixels from a colour."""
    red, green, blue = cv2.split(cv2.absdiff(pixels, (*colour.tolist(), 0)))  # type: ignore[call-overload]
    return cv2.max(cv2.max(red, green), blue)


def _surrounds(picture: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the distinct colours of the corners: the commonest first, and of those the darkest."""
    inset = min(picture.shape[:2]) // 60
    near, far = slice(inset, inset + 3), slice(-inset - 3, -inset or None)
    patches = np.stack([picture[rows, columns] for rows in (near, far) for columns in (near, far)])
    corners = np.median(patches.reshape(4, -1, 3), axis=1).round()
    alike = np.abs(corners[:, None] - corners).max(axis=2) <= SAME_COLOUR
    seen = np.zeros(4, bool)
    for corner in np.lexsort((corners.sum(axis=1), -alike.sum(axis=1))):
        if not seen[corner]:
            seen |= alike[corner]
            yield corners[corner]


def _without_padding(photograph: np.ndarray) -> Window:
    """Return the window that holds the picture, without bands of one colour around it."""
    height, width = photograph.shape[:2]
    colour = next(_surrounds(photograph))
    rows = _longest_span(photograph, colour)
    columns = _longest_span(photograph[rows].swapaxes(0, 1), colour)
    inner = photograph[rows, columns]
    if 50 * inner.size < photograph.size:  # a label or a speck
        return slice(0, height), slice(0, width)
    if np.abs(next(_surrounds(inner)) - colour).max() > SAME_COLOUR:
        return rows, columns
    # The bands are the surround itself, and dark retina may reach into them.
    margin = max(inner.shape[:2]) // 3
    return (
        slice(max(0, rows.start - margin), rows.stop + margin),
        slice(max(0, columns.start - margin), columns.stop + margin),
    )


def _longest_span(picture: np.ndarray, colour: np.ndarray) -> slice:
    """Return the longest run of rows that are not of one colour, or all rows if there is none."""
    samples = np.ascontiguousarray(picture[:, :: 1 + picture.shape[1] // 48])
    busy = np.count_nonzero(_contrast(samples, colour) > SAME_COLOUR, axis=1) > 1
    runs = np.flatnonzero(np.diff(busy, prepend=False, append=False)).reshape(-1, 2)
    return slice(*runs[np.diff(runs).argmax()].tolist()) if len(runs) else slice(0, len(picture))


def _largest_outline(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) outline, as (x, y), of the largest blob of a uint8 mask."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(outlines, key=cv2.contourArea).reshape(-1, 2) if outlines else np.empty((0, 2), np.int32)


def _guess_rim(scene: _Scene) -> Ellipse | None:
    """Return the ellipse that best follows the outline of the bright part, at any of several thresholds."""
    size = np.array(scene.contrast.shape[::-1])
    best, best_length = None, 0.0
    for threshold in (24, 10, 4, 1, 56):
        outline = _largest_outline((scene.contrast > threshold).view(np.uint8))
        points = outline[((outline > 0) & (outline < size - 1)).all(axis=1)]
        stride = 1 + len(points) // 150
        points = points[::stride]
        if not (fit := fit_ellipse(points, 1.0)):
            continue
        rim, support = fit
        plausible = rim.radius > size.min() / 5 and ((rim.centre > 0) & (rim.centre < size)).all()
        if plausible and support * stride > best_length:
            best, best_length = rim, support * stride
            if support > 0.85 * len(points) and best_length > 2 * rim.radius:
                break
    return best and Ellipse((best.centre + 0.5) * scene.pitch - 0.5, (best.radii + 0.5) * scene.pitch)


def _find_steps(scene: _Scene, points: np.ndarray, inward: np.ndarray) -> tuple[np.ndarray, int]:
    """Look near each of (N, 2) points, along unit vectors, for a sharp step out of the surround.

    Returns where the steps are, and how many of the points were in the frame to be looked at.
    """
    size = np.array(scene.photograph.shape[1::-1])
    spacing = max(scene.pitch.max() / 4, 0.5)
    visible = ((points > 2 * spacing) & (points < size - 1 - 2 * spacing)).all(axis=1)
    points, inward = points[visible], inward[visible]
    if not len(points):
        return points, 0
    offsets = np.arange(-16, 17) * spacing
    x, y = (points.T[..., None] + inward.T[..., None] * offsets).round().astype(int)
    pixels = scene.photograph[y.clip(0, size[1] - 1), x.clip(0, size[0] - 1)]
    profiles = cv2.blur(_contrast(pixels, scene.surround).astype(np.float32), (3, 1))
    rises = profiles[:, 4:] - profiles[:, :-4]
    steepest, rise = rises.argmax(axis=1), rises.max(axis=1)
    # The step's middle is the centroid of the rises near the steepest.
    near = np.abs(np.arange(rises.shape[1]) - steepest[:, None]) <= 3
    weights = near * np.maximum(rises - rise[:, None] / 2, 1e-6)
    middle = weights @ offsets[2:-2] / weights.sum(axis=1)
    # Shading rises as much elsewhere, and the edge of a vessel or lesion has retina outside it.
    outside = np.median(profiles[:, :6], axis=1)
    sharp = (rise >= FAINTEST) & (rise > 0.35 * np.ptp(profiles, axis=1)) & (rise > outside)
    return (points + inward * middle[:, None])[sharp], len(points)


def _measure_rim(scene: _Scene, guess: Ellipse) -> Ellipse | None:
    """Return the sharp rim that lies near a guess, or None if the guess followed mere shading."""
    points = guess.outline(RAYS)
    inward = guess.centre - points
    steps, visible = _find_steps(scene, points, inward / np.hypot(*inward.T)[:, None])
    fit = fit_ellipse(steps, max(0.7, 0.004 * guess.radius))
    if not fit or fit[1] < 0.25 * visible:
        return None
    return fit[0]


def _find_cut(scene: _Scene, rim: Ellipse, axis: int, sign: int) -> np.ndarray | None:
    """Return the (2, 2) ends of the straight edge that cuts one side off the rim, if there is one."""
    across = 1 - axis
    centre, radii = (rim.centre + 0.5) / scene.pitch - 0.5, rim.radii / scene.pitch
    lines = scene.contrast if axis else scene.contrast.T
    band = np.linspace(-0.12, 0.12, 5) * radii[across] + centre[across]
    depths = np.arange(round(centre[axis] + sign * radii[axis]), round(centre[axis]), -sign)
    depths = depths[(depths >= 0) & (depths < len(lines))]
    if len(depths) < 4:
        return None
    profile = np.sort(lines[depths][:, band.astype(int).clip(0, lines.shape[1] - 1)], axis=1)[:, 2]
    # The first step that is large for what follows it: scanned film has fainter ones further out.
    ahead = cv2.dilate(profile[None], np.ones((1, 10), np.uint8), anchor=(0, 0))[0]
    first = np.argmax(profile > np.maximum(FAINTEST, 0.35 * ahead))
    position = (depths[first] + 0.5 + sign / 2) * scene.pitch[axis] - 0.5
    reach = abs(position - rim.centre[axis]) / rim.radii[axis]
    if first == 0 or reach > 0.985:
        return None
    chord = rim.radii[across] * np.sqrt(1 - reach**2)
    points, inward = np.full((24, 2), position), np.zeros((24, 2))
    points[:, across] = rim.centre[across] + np.linspace(-0.9, 0.9, 24) * chord
    inward[:, axis] = -sign
    steps, visible = _find_steps(scene, points, inward)
    if len(steps) < 8:
        return None
    along = (steps[:, across] - rim.centre[across]) / rim.radii[across]
    slope, intercept, support = fit_line(along, steps[:, axis], max(0.7, 0.004 * rim.radius))
    if support < 0.5 * visible:
        return None
    ends = np.empty((2, 2))
    ends[:, across] = rim.centre[across] + np.array([-1, 1]) * rim.radii[across]
    ends[:, axis] = intercept + np.array([-1, 1]) * slope
    return ends


def _draw_rim(canvas: np.ndarray, scene: _Scene, rim: Ellipse) -> None:
    """Fill the rim, less its straight cuts."""
    inset = INSET * rim.radius + 0.5  # OpenCV also fills the pixels that a polygon's edge crosses
    outline = Ellipse(rim.centre, rim.radii - inset).outline(360)
    for axis, sign in ((0, -1), (0, 1), (1, -1), (1, 1)):
        if (ends := _find_cut(scene, rim, axis, sign)) is not None:
            limit = sign * np.interp(outline[:, 1 - axis], ends[:, 1 - axis], ends[:, axis]) - inset
            outline[:, axis] = sign * np.minimum(sign * outline[:, axis], limit)
    cv2.fillConvexPoly(canvas, (outline * 16).round().astype(np.int32), 1, shift=4)


def _carve_notches(canvas: np.ndarray, scene: _Scene) -> None:
    """Clear the patches of surround that reach into the mask. Unlike a shadow, they end sharply."""
    contrast = scene.contrast
    square = np.ones((3, 3), np.uint8)
    inside = cv2.resize(canvas, contrast.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    core = cv2.erode(inside, square)
    plain = (contrast <= SAME_COLOUR).view(np.uint8)
    if not (plain & core).any():
        return
    edge = core - cv2.erode(core, square, borderValue=0)
    _, labels = cv2.connectedComponents(plain & core)
    for label in np.unique(labels[(edge & plain).view(bool)]):
        patch = (labels == label).view(np.uint8)
        grown = [cv2.dilate(patch, square, iterations=reach) for reach in (1, 2, 5, 6)]
        near, far = (contrast[(outer > inner) & (core > plain)] for inner, outer in (grown[:2], grown[2:]))
        if not (len(near) and len(far)) or 2 * patch.sum() > core.sum():
            continue
        if np.quantile(near, 0.2) > max(3 * SAME_COLOUR, 0.7 * np.quantile(far, 0.2)):
            cleared = grown[0] | (grown[2] & plain) | (grown[1] > core)
            outline = (_largest_outline(cleared) + 0.5) * scene.pitch - 0.5
            polygon = [outline.round().astype(np.int32)]
            cv2.fillPoly(canvas, polygon, 0)
            cv2.polylines(canvas, polygon, True, 0, int(np.ceil(scene.pitch.max())))
