"""Whether a photograph is fit to measure, judged from the photograph alone and never from its mask."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.retina import DIAMETER, Retina
from fabc_dask.imaging.fov import fov_stretch
from fabc_dask.imaging.relief import relief
from fabc_dask.networks.mobilenet import describer

GRADES = GOOD, POOR, UNGRADABLE = "good", "poor", "ungradable"
FAULTS = BLUR, EXPOSURE, CONTRAST, LITTLE_RETINA, ARTEFACT = (
    "blur",
    "exposure",
    "contrast",
    "little retina in view",
    "artefact",
)
NOT_FUNDUS = "not a fundus photograph"
TWO_FIELDS, STRETCHED, COLOUR_CAST = "two fields", "stretched", "colour cast"

# The photograph is seen at one size and its relief at another. Both are under 400, so size plays no part.
PICTURE_SIZE, RELIEF_SIZE = 224, 320
# A field that fills less of its circle than these is poor, and ungradable.
LITTLE_VIEW, NO_VIEW = 0.35, 0.15
# So is one of which these shares are blank paper.
SOME_PAPER, GROSS_PAPER = 0.02, 0.4
# A rim whose axes are in these ratios is poor, and ungradable.
SOME_STRETCH, GROSS_STRETCH = 1.1, 1.9
# So is a colour photograph whose green or blue is this many times its red.
SOME_CAST, GROSS_CAST = 1.25, 50.0
# A picture that is a fundus by less than this is ungradable, but is not said to be something else.
DOUBTFUL = 0.25
# Besides the strongest fault, any is named that is at least this share as strong.
ALSO_NAMED = 0.6
_SHADOW = 24  # Grey levels of green.


class Quality(NamedTuple):
    """A `score` under 1 is poor, and under 0 ungradable. The `reasons` for either come worst first."""

    grade: str
    reasons: tuple[str, ...]
    score: float


class Judge:
    """Linear read-outs of a fixed network's description of a photograph.

    In order: the score that graders would give, a score that also knows how far faults move a vessel mask,
    the strength of each of `FAULTS`, and a figure that is positive for a fundus.
    """

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights, self._describe = weights, describer(weights)

    def __call__(self, retina: Retina) -> Quality:
        description = describe(retina, self._describe)
        readouts = (self._weights["readout"] * description).sum(axis=1) + self._weights["offsets"]
        score, measurable, *faults, fundus = readouts.tolist()
        # The graders' score ranks sound photographs better, so the other can only object.
        score = min(score, measurable) if measurable < 1 else score
        if fundus < DOUBTFUL:
            score = min(score, fundus - DOUBTFUL)
        strongest = max(faults)
        named = [
            fault
            for strength, fault in sorted(zip(faults, FAULTS, strict=True), reverse=True)
            if score < 1 and strength >= min(strongest, ALSO_NAMED * strongest)
        ]
        view = np.count_nonzero(retina.fov) / (np.pi / 4 * DIAMETER**2)
        if retina.two_fields:
            score, named = min(score, -1), [TWO_FIELDS]
        elif fundus < 0 and view >= LITTLE_VIEW:
            named = [NOT_FUNDUS]
        else:
            for reason, value, poor, ungradable in (
                (COLOUR_CAST, _cast(retina), SOME_CAST, GROSS_CAST),
                (STRETCHED, fov_stretch(retina.fov) if view else 1, SOME_STRETCH, GROSS_STRETCH),
                (LITTLE_RETINA, _paper(retina), SOME_PAPER, GROSS_PAPER),
                (LITTLE_RETINA, view, LITTLE_VIEW, NO_VIEW),
            ):
                if (limit := float(value - ungradable) / (poor - ungradable)) < 1:
                    score, named = min(score, limit), [reason, *named]
        return Quality(
            GOOD if score >= 1 else POOR if score >= 0 else UNGRADABLE, tuple(dict.fromkeys(named)), score
        )


def _cast(retina: Retina) -> float:
    """Green or blue over red. A retina is red, and without red, arteries cannot be told from veins."""
    if retina.is_grey:
        return 1
    red, green, blue, _ = cv2.mean(retina.photograph, retina.fov.view(np.uint8))
    return min(max(green, blue) / (red + 1), GROSS_CAST)


def _paper(retina: Retina) -> float:
    """The share of the field that is of one flat colour, as a page is. Black may be the retina in shadow."""
    colours, inside = retina.photograph[::4, ::4].copy(), retina.fov[::4, ::4]
    flat = cv2.inRange(
        cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3))), np.zeros(3), np.zeros(3)
    )
    greens = np.bincount(colours[..., 1][inside & (flat > 0)], minlength=256)
    return int(greens[_SHADOW:].max()) / max(int(inside.sum()), 1)


def judge(retina: Retina) -> Quality:
    """The grade that the shipped weights give."""
    return _shipped_judge()(retina)


@cache
def _shipped_judge() -> Judge:
    return Judge(shipped.weights("quality"))


def describe(retina: Retina, network: Callable[[NDArray[np.uint8]], np.ndarray]) -> NDArray[np.float32]:
    """What `network` makes of the photograph, which shows exposure, and of its relief, which shows detail."""
    picture, inside = retina.square(retina.centre, DIAMETER, RELIEF_SIZE)
    small = np.asarray(cv2.resize(picture, (PICTURE_SIZE,) * 2, interpolation=cv2.INTER_AREA), np.uint8)
    return np.concatenate([network(small), network(relief(picture, inside)[..., :3])])
