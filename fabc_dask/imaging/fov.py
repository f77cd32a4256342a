"""Find the field of view (FOV): the part of a photograph that shows the retina.

No threshold tells dark retina from a dark surround, so the mask is a shape: the camera's circle, less
straight cuts and sharp-edged notches. It is found on a thumbnail, measured along a few short lines of the
photograph itself, and drawn at full size.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from fabc_dask.errors import ImageError
from fabc_dask.imaging.fov_shapes import Ellipse, fit_ellipse, fit_line
from fabc_dask.imaging.fov_surround import (
    SAME_COLOUR,
    Window,
    contrast_with,
    reddish_window,
    row_medians,
    search_windows,
    surrounds,
)

THUMBNAIL = 144  # px, the side of a square of the thumbnail's area
FAINTEST = 3  # grey levels of the faintest rim that counts
INSET = 0.0025  # of the radius: the blurred rim, which would be taken for a vessel
RAYS = 120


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
    fov, _ = find_fov_and_rim(photograph)
    if not fov.any():
        raise ImageError("the image is blank")
    return fov


def find_fov_and_rim(photograph: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the field of view, which is empty for a blank picture, and whether a camera's rim bounds it."""
    thumbnail, fov = _thumbnail(photograph), np.zeros(photograph.shape[:2], np.uint8)
    if _is_blank(thumbnail):
        return fov.view(bool), False
    has_rim = _draw_fov(fov, photograph, thumbnail)
    if 100 * cv2.countNonZero(fov) < fov.size:  # no fundus, and its diameter would ask for a vast enlargement
        fov[:], has_rim = 1, False
    return fov.view(bool), has_rim


def fov_diameter(fov: np.ndarray) -> float:
    """Return the diameter in pixels of the circle that an (H, W) mask is the whole or a part of.

    A mask with no arc gets that of the smallest circle around it: a borderless crop gets its diagonal.
    """
    return _extent(fov)[0]


def fov_stretch(fov: np.ndarray) -> float:
    """Return the longer axis of a mask's rim over the shorter: 1 for a circle, and for a mask with no arc."""
    rim = _extent(fov)[1]
    return float(rim.radii.max() / rim.radii.min()) if rim else 1.0


def shows_two_fields(photograph: np.ndarray) -> bool:
    """Is it a stereo pair or a montage: fields of one size on a plain surround, apart or joined by a neck?"""
    thumbnail = _thumbnail(photograph)
    for scene in _scenes(photograph, thumbnail)[:1]:
        lit = scene.contrast > SAME_COLOUR
        if lit.all() or np.median(scene.contrast[~lit]) > FAINTEST:
            return False
        if len(cores := _cores(lit)) > 1:
            # A shadow can part one field in two, but then one round rim holds both parts.
            diameter, rim = _extent(lit)
            is_round = rim is not None and rim.radii.max() < 1.3 * rim.radii.min()
            return not is_round or bool(np.hypot(*(cores[1] - cores[0])) > 0.7 * diameter)
    return False


def _cores(mask: np.ndarray) -> list[np.ndarray]:
    """Return the centres of the largest circles that fit in a mask side by side, with a neck between."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)
    if depth.max() < min(mask.shape) / 10:
        return []
    _, _, _, centres = cv2.connectedComponentsWithStats((depth > 0.85 * depth.max()).view(np.uint8))
    first, *others = centres[1:]
    return [first, *(centre for centre in others if np.hypot(*(centre - first)) > depth.max())]


def _extent(fov: np.ndarray) -> tuple[float, Ellipse | None]:
    """Return a mask's diameter, and the shape of its rim if it has one."""
    step = max(1, round(np.sqrt(fov.size) / (2 * THUMBNAIL)))
    outline = _largest_outline((fov[::step, ::step] != 0).view(np.uint8))
    if not len(outline):
        raise ImageError("the field of view is empty")
    arcs = _arcs(outline)
    _, enclosing = cv2.minEnclosingCircle(outline)
    if fit := fit_ellipse(arcs, 1.0):
        rim, support = fit
        if support > 0.4 * len(arcs) and 0.85 < rim.radii.max() / enclosing < 1.5:
            return (2 * rim.radius + 0.9) * step, rim  # an outline runs through the outermost pixels' centres
    return (2 * enclosing + 1) * step, None


def _draw_fov(fov: np.ndarray, photograph: np.ndarray, thumbnail: np.ndarray) -> bool:
    """Draw the first rim that is found, or else the whole picture. Return whether there is a rim."""
    windows = search_windows(photograph)
    for window in itertools.chain(windows, reddish_window(photograph)):
        for scene in _scenes_in(photograph, window, thumbnail):
            if rim := _find_rim(scene):
                _draw_rim(fov[window], scene, rim)
                _carve_notches(fov[window], scene)
                return True
    fov[whole := windows[-1]] = 1
    for scene in _scenes_in(photograph, whole, thumbnail)[:1]:
        _carve_notches(fov[whole], scene)
    return False


def _scenes_in(photograph: np.ndarray, window: Window, thumbnail: np.ndarray) -> list[_Scene]:
    inner = photograph[window]
    return _scenes(inner, thumbnail if inner.shape == photograph.shape else _thumbnail(inner))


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


def _scenes(photograph: np.ndarray, thumbnail: np.ndarray) -> list[_Scene]:
    smooth = cv2.medianBlur(thumbnail, 3)
    pitch = np.divide(photograph.shape[1::-1], smooth.shape[1::-1])
    return [_Scene(photograph, colour, contrast_with(smooth, colour), pitch) for colour in surrounds(smooth)]


def _largest_outline(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) outline, as (x, y), of the largest blob of a uint8 mask."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(outlines, key=cv2.contourArea).reshape(-1, 2) if outlines else np.empty((0, 2), np.int32)


def _arcs(outline: np.ndarray) -> np.ndarray:
    """Return up to 160 points of an outline, but none on its bounding box, where straight cuts lie."""
    points = outline[((outline > outline.min(axis=0)) & (outline < outline.max(axis=0))).all(axis=1)]
    return points[:: 1 + len(points) // 160]


def _find_rim(scene: _Scene) -> Ellipse | None:
    """Return the best supported rim near the outlines of the bright part at several thresholds."""
    size = np.array(scene.contrast.shape[::-1])
    best, best_score, soft = None, -RAYS, None
    for threshold in (24, 10, 4, 1, 56):
        outline = _largest_outline((scene.contrast > threshold).view(np.uint8))
        if not len(outline) or not (fit := fit_ellipse(arcs := _arcs(outline), 1.0)):
            continue
        shape, on_shape = fit
        if shape.radius < size.min() / 6 or not ((shape.centre > 0) & (shape.centre < size)).all():
            continue
        outside = _contrast_outside(scene, shape)
        if outside > 2 * SAME_COLOUR:
            continue
        guess = Ellipse((shape.centre + 0.5) * scene.pitch - 0.5, (shape.radii + 0.5) * scene.pitch)
        points = guess.outline(RAYS)
        inward = guess.centre - points
        inward /= np.hypot(*inward.T)[:, None]
        # A surround is flat beside its rim, as the retina around an optic disc is not.
        steps, visible = _find_steps(scene, points, inward, FAINTEST + 3 * outside)
        rim, support = fit_ellipse(steps, _tolerance(guess)) or (None, 0)
        # A small rim, or one on uneven grey, might be an optic disc, so it needs more proof.
        doubtful = shape.radius < 0.23 * size.min() or (outside > FAINTEST and scene.surround.min() > 40)
        if rim and support > (0.6 if doubtful else 0.2) * visible:
            score = support - _spill(scene, rim, FAINTEST + 3 * outside)
            if score > 0.6 * visible:
                return rim
            if score > best_score:
                best, best_score = rim, score
        clean = outside <= 1 and scene.surround.max() <= SAME_COLOUR and on_shape > 0.6 * len(arcs)
        if clean and (not soft or guess.radius > soft.radius):
            soft = guess  # the retina fades all round into black
    return best or soft


def _spill(scene: _Scene, rim: Ellipse, least: float) -> int:
    """Count the rays on which the picture goes on outside a rim."""
    around = Ellipse((rim.centre + 0.5) / scene.pitch, rim.radii / scene.pitch + 2.5).outline(RAYS)
    x, y = around[((around >= 0) & (around < scene.contrast.shape[::-1])).all(axis=1)].astype(int).T
    return int((scene.contrast[y, x] >= least).sum())


def _tolerance(rim: Ellipse) -> float:
    """Return how far, in pixels, a step may lie from the edge that it belongs to."""
    return max(0.7, 0.004 * rim.radius)


def _contrast_outside(scene: _Scene, shape: Ellipse) -> float:
    """Return the median contrast outside an ellipse on the thumbnail."""
    outside = np.ones_like(scene.contrast)
    cv2.fillConvexPoly(outside, shape.outline(60).round().astype(np.int32), 0)
    values = scene.contrast[outside.view(bool)]
    return float(row_medians(values[None])[0]) if len(values) else 0.0


def _find_steps(
    scene: _Scene, points: np.ndarray, inward: np.ndarray, least: float
) -> tuple[np.ndarray, int]:
    """Look near each of (N, 2) points, along unit vectors, for a sharp step of `least` grey levels.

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
    contrast = contrast_with(pixels, scene.surround)
    # A caption is sharper than the edge beside it. Unlike the retina, it has surround on its inner side.
    parted = np.minimum.accumulate(contrast[:, ::-1], axis=1)[:, ::-1] <= 1
    contrast[parted & (contrast > 3 * SAME_COLOUR)] = 0
    profiles = cv2.blur(contrast.astype(np.float32), (3, 1))
    rises = profiles[:, 4:] - profiles[:, :-4]
    steepest, rise = rises.argmax(axis=1), rises.max(axis=1)
    # The step's middle is the centroid of the rises near the steepest.
    near = np.abs(np.arange(rises.shape[1]) - steepest[:, None]) <= 3
    weights = near * np.maximum(rises - rise[:, None] / 2, 1e-6)
    middle = weights @ offsets[2:-2] / weights.sum(axis=1)
    # Shading rises as much elsewhere, and the edge of a vessel or lesion has retina outside it.
    outside = row_medians(profiles[:, :7])
    shading = row_medians(np.abs(rises[:, -9:]))
    sharp = (rise >= least) & (rise > 2 * shading) & (rise > outside)
    return (points + inward * middle[:, None])[sharp], len(points)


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
    profile = row_medians(lines[depths][:, band.astype(int).clip(0, lines.shape[1] - 1)])
    # Only steps that are large for what follows them count: scanned film has fainter ones further out.
    ahead = cv2.dilate(profile[None], np.ones((1, 10), np.uint8), anchor=(0, 0))[0]
    lit = profile > np.maximum(FAINTEST, 0.35 * ahead)
    # From the inside outwards, since a caption may lie where the rest of the circle would have been.
    for depth in depths[1:][lit[1:] > lit[:-1]][::-1]:
        position = (depth + 0.5 + sign / 2) * scene.pitch[axis] - 0.5
        if (ends := _straight_edge(scene, rim, axis, sign, position)) is not None:
            return ends
    return None


def _straight_edge(scene: _Scene, rim: Ellipse, axis: int, sign: int, position: float) -> np.ndarray | None:
    """Return the (2, 2) ends of a sharp edge that crosses the rim near `position` on an axis."""
    across, reach = 1 - axis, abs(position - rim.centre[axis]) / rim.radii[axis]
    if reach > 0.985:
        return None
    chord = rim.radii[across] * np.sqrt(1 - reach**2)
    points, inward = np.full((24, 2), position), np.zeros((24, 2))
    points[:, across] = rim.centre[across] + np.linspace(-0.9, 0.9, 24) * chord
    inward[:, axis] = -sign
    steps, visible = _find_steps(scene, points, inward, FAINTEST)
    if len(steps) < 8:
        return None
    along = (steps[:, across] - rim.centre[across]) / rim.radii[across]
    slope, intercept, support = fit_line(along, steps[:, axis], _tolerance(rim))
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
    core: np.ndarray = cv2.erode(inside, square)
    plain = (contrast <= SAME_COLOUR).view(np.uint8)
    if not (plain & core).any():
        return
    edge: np.ndarray = core - cv2.erode(core, square, borderValue=0)
    _, labels = cv2.connectedComponents(plain & core)
    for label in np.unique(labels[(edge & plain).view(bool)]):
        patch = (labels == label).view(np.uint8)
        middle = contrast[cv2.erode(patch, square).view(bool)]
        if not len(middle) or np.median(middle) > SAME_COLOUR / 3:  # thin or shaded: a vessel or a lesion
            continue
        grown: list[np.ndarray] = [cv2.dilate(patch, square, iterations=reach) for reach in (1, 2, 5, 6)]
        near, far = (contrast[(outer > inner) & (core > plain)] for inner, outer in (grown[:2], grown[2:]))
        if not (len(near) and len(far)) or patch.sum() > 0.8 * core.sum():
            continue
        if np.quantile(near, 0.2) > max(3 * SAME_COLOUR, 0.7 * np.quantile(far, 0.2)):
            cleared = grown[0] | (grown[2] & plain) | (grown[1] > core)
            outlines, _ = cv2.findContours(cleared, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            polygons = [((outline + 0.5) * scene.pitch).astype(np.int32) for outline in outlines]
            cv2.fillPoly(canvas, polygons, 0)
            cv2.polylines(canvas, polygons, True, 0, int(np.ceil(scene.pitch.max())))
