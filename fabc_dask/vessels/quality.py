"""Judge whether a photograph's vessels can be trusted, from the photograph and the vessels found in it."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.imaging.contrast import wide_blur
from fabc_dask.imaging.scale import Window
from fabc_dask.vessels.centrelines import Centrelines

GRADES = GOOD, POOR, UNGRADABLE = "good", "poor", "ungradable"
BLUR, EXPOSURE, CONTRAST = "blur", "exposure", "contrast"
LITTLE_RETINA, NOT_FUNDUS = "little retina in view", "not a fundus photograph"

# Every photograph is judged at this diameter, so that its size plays no part. Lengths below are at it.
JUDGED_DIAMETER = 400
RIM, OFF_VESSEL, NEAR_VESSEL = 6, 5, 25
DARK, CLIPPED = 8, 245
# A connected piece of the skeleton is part of the tree if it is this many diameters long.
TREE_PIECE = 0.5


class Check(NamedTuple):
    """The values of a sign beyond which a photograph is poor, and ungradable."""

    sign: str
    reason: str
    poor: float
    ungradable: float


SHORT_TREE = Check("tree", BLUR, 7.7, 2)
CHECKS = (
    SHORT_TREE,
    Check("sharpness", BLUR, 0.24, 0.14),
    Check("dark", EXPOSURE, 0.2, 0.9),
    Check("clipped", EXPOSURE, 0.25, 0.75),
    Check("depth", CONTRAST, 0.02, 0.005),
    Check("depth", CONTRAST, 0.17, 0.5),
    Check("noise", CONTRAST, 0.17, 0.35),
    Check("plainness", CONTRAST, 170, 0),
    Check("view", LITTLE_RETINA, 0.35, 0.15),
    Check("reach", LITTLE_RETINA, 0.83, 0.4),
    Check("plainness", NOT_FUNDUS, 90, 85),
    Check("alignment", NOT_FUNDUS, 0.5, 0.52),
    Check("redness", NOT_FUNDUS, 0.8, 0.75),
)
SOFT = 0.35  # A sharpness.


class Quality(NamedTuple):
    """`score` is that of the worst sign: under 1 is poor, and under 0 ungradable."""

    grade: str
    reasons: tuple[str, ...]
    score: float


def judge(signs: dict[str, float]) -> Quality:
    """Grade a photograph by its `read_signs`."""
    scores = {
        check: (signs[check.sign] - check.ungradable) / (check.poor - check.ungradable)
        for check in CHECKS
        if check.sign in signs
    }
    score = min(scores.values())
    failed = sorted((check for check in scores if scores[check] < 1), key=scores.__getitem__)
    # Any fault shortens the tree, so blur is blamed only if the vessels are soft or nothing else shows.
    if SHORT_TREE in failed and len(failed) > 1 and signs.get("sharpness", SOFT) >= SOFT:
        failed.remove(SHORT_TREE)
    reasons = tuple(dict.fromkeys(check.reason for check in failed))
    grade = GOOD if score >= 1 else POOR if score >= 0 else UNGRADABLE
    return Quality(grade, (NOT_FUNDUS,) if NOT_FUNDUS in reasons else reasons, score)


def read_signs(
    photograph: NDArray[np.uint8],
    fov: NDArray[np.bool_],
    diameter: float,
    lines: Centrelines,
    *,
    bright_vessels: bool = False,
) -> dict[str, float]:
    """The signs of `CHECKS` that can be read."""
    window = Window.around(fov, diameter, JUDGED_DIAMETER)
    inside = cv2.erode((window.coverage(fov) > 0.5).view(np.uint8), np.ones((2 * RIM + 1,) * 2)).view(bool)
    view = np.count_nonzero(inside) / (np.pi / 4 * (JUDGED_DIAMETER - 2 * RIM) ** 2)
    if not view:
        return {"view": 0}
    picture = window.to_working(photograph)
    red, _, blue, _ = cv2.mean(picture, inside.view(np.uint8))
    green = picture[..., 1].astype(np.float32)
    fine, soft, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (0.7, 1.5, 4))
    light = wide_blur(green, 8)
    # How much darker than its surroundings a pixel is, at the scale of a large vessel and of its edge.
    gain = -1 / (259 - light) if bright_vessels else 1 / (light + 4)
    depth, edge = (coarse - soft) * gain, (soft - fine) * gain

    places = (lines.points + 0.5 + 0.5j - window.left - 1j * window.top) * window.shape[1] / window.width
    on_vessel = np.zeros_like(inside)
    y, x = (axis.astype(int) for axis in (places.imag, places.real))
    on_vessel.flat[np.ravel_multi_index((y, x), window.shape, "clip")] = True
    on_vessel &= inside
    distance = cv2.distanceTransform((~on_vessel).view(np.uint8), cv2.DIST_L2, 3)
    background = inside & (distance > OFF_VESSEL)
    busyness = np.sqrt(np.mean(depth[background if background.any() else inside] ** 2))
    tree = _tree_length(lines.skeleton, diameter * lines.zoom) / view
    signs = {
        "view": view,
        "reach": np.mean(distance[inside] < NEAR_VESSEL),
        "dark": np.mean(light[inside] < DARK),
        "clipped": np.mean(soft[inside] > CLIPPED),
        "tree": tree,
        # A retina is smooth but for one large tree, and even with its tree blurred away it is smooth.
        "plainness": (tree + 1.5) / max(busyness, 1e-3),
        "redness": (red + 4) / (blue + 4),
    }
    if tree > SHORT_TREE.ungradable:  # Lines of text and of a form run in two directions, at right angles.
        signs["alignment"] = abs(np.mean(lines.tangents**4))
    if on_vessel.any() and background.any():
        strong = on_vessel & (depth >= np.median(depth[on_vessel]))
        signs["depth"] = max(depth[strong].mean(), 1e-4)
        signs["sharpness"] = edge[strong].mean() / signs["depth"]
        signs["noise"] = np.median(np.abs(edge[background])) / signs["depth"]
    return {name: float(value) for name, value in signs.items()}


def _tree_length(skeleton: NDArray[np.uint8], diameter: float) -> float:
    lengths = np.bincount(cv2.connectedComponents(skeleton)[1][skeleton.view(bool)]) / diameter
    return float(lengths[lengths > TREE_PIECE].sum())
