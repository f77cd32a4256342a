"""The part of a photograph that may be shown. Cameras burn patients' names into the rest."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy import retina
from fabc_dask.anatomy.quality import UNGRADABLE, judge
from fabc_dask.imaging.fov import find_fov_and_rim
from fabc_dask.imaging.lettering import lettered_rows

Mask = NDArray[np.bool_]
NO_RETINA = "no retina was found in it"
# Published masks are up to this share of the frame wider than the rim that is found.
GIVEN_MARGIN = 0.008
SMALLEST_RIMLESS = 100  # Pixels. Fewer show too few vessels to tell a retina by.


class Retina(NamedTuple):
    """A photograph and its vessels, both blank outside `area`, which is empty if there is no retina."""

    photograph: NDArray[np.uint8]
    vessels: Mask
    area: Mask


def retina_only(photograph: NDArray[np.uint8], vessels: Mask, fov: Mask | None = None) -> Retina:
    """Every picture that leaves the package is made from this.

    The retina is what lies within the camera's rim, less any line of text that reaches it. A given `fov`
    can only narrow that, since it may take in a corner. A picture without a rim is a retina only if it
    can be graded, and then loses its corners.
    """
    area, has_rim = find_fov_and_rim(photograph)
    if not has_rim:
        x, y, width, height = cv2.boundingRect(area.view(np.uint8))
        oval = np.zeros(area.shape, np.uint8)
        cv2.ellipse(oval, ((x + width / 2, y + height / 2), (width, height), 0), 1, cv2.FILLED)
        area &= oval.view(bool) & (
            min(width, height) >= SMALLEST_RIMLESS and _can_be_graded(photograph, area)
        )
    lettered = lettered_rows(photograph, area)
    if fov is not None:
        reach = 2 * round(GIVEN_MARGIN * max(area.shape)) + 1
        area = cv2.dilate(area.view(np.uint8), np.ones((reach, reach))).view(bool) & fov
    for rows in lettered:
        area[rows] = False
    shown = cv2.bitwise_and(photograph, photograph, mask=area.view(np.uint8))
    return Retina(np.asarray(shown, np.uint8), vessels & area, area)


def _can_be_graded(photograph: NDArray[np.uint8], fov: Mask) -> bool:
    copies = (retina.Retina.of(photograph, fov, bright_vessels=bright) for bright in (False, True))
    return any(judge(copy).grade != UNGRADABLE for copy in copies)
