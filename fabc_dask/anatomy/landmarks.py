"""Where the optic disc and the fovea are, which eye it is, and what the photograph is centred on."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.retina import DIAMETER, Point, Retina
from fabc_dask.imaging.relief import relief
from fabc_dask.networks.unet import UNet

# The network sees a square of SIZE pixels, in which the field of view is FIELD across.
SIZE, FIELD = 192, 176
# Its first two outputs are the log-odds that the disc's centre, and the fovea, is within NEAR pixels.
NEAR = 8
# A landmark is given if that chance reaches SURE somewhere, and the side if its log-odds reach SURE_SIDE.
SURE, SURE_SIDE = 0.3, 0.7
# The network knows upright eyes. A photograph lies on its side if only its transpose has a disc this sure.
CERTAIN = 0.95
# A photograph is centred on a landmark that is within this share of the field's diameter of its middle.
CENTRED = 1 / 6


class Landmarks(NamedTuple):
    """Positions are in the photograph's pixels. What is out of view, or unsure, is None."""

    disc: Point | None = None
    fovea: Point | None = None
    side: Literal["left", "right"] | None = None
    centring: Literal["disc", "macula", "other"] | None = None


def find_landmarks(retina: Retina, network: UNet | None = None) -> Landmarks:
    """The side is that of an upright photograph that is not mirrored. `network` replaces the shipped one."""
    network = network or shipped.unet("landmarks")
    centre, step = retina.centre, DIAMETER / FIELD
    picture, inside = retina.square(centre, SIZE * step, SIZE)
    if not inside.any():
        return Landmarks()
    planes = relief(picture, inside)
    chances, right = _read(planes, inside, network)
    is_sideways = False
    if chances[0].max() < CERTAIN:
        transposed, _ = _read(planes.swapaxes(0, 1), inside.T, network)
        if is_sideways := bool(transposed[0].max() >= CERTAIN):
            chances = transposed.swapaxes(1, 2)
    disc, fovea = (_peak(chance) for chance in chances)
    if disc is None and fovea is None:
        return Landmarks()

    if disc is not None and fovea is not None:
        # A right eye's disc lies to the right of its fovea. That counts as much as both are sure.
        right += 6 * float(chances.max(axis=(1, 2)).prod()) * (disc - fovea)[0] / (math.dist(disc, fovea) + 1)
    to_disc, to_fovea = (math.inf if at is None else math.hypot(*at) / FIELD for at in (disc, fovea))
    centring: Literal["disc", "macula", "other"] | None = None
    if min(to_disc, to_fovea) <= CENTRED:
        centring = "disc" if to_disc < to_fovea else "macula"
    elif disc is not None and fovea is not None:
        centring = "other"

    def in_photograph(at: np.ndarray | None) -> Point | None:
        return None if at is None else Point(*retina.to_photograph(at * step + centre).tolist())

    side: Literal["left", "right"] = "right" if right > 0 else "left"
    has_side = abs(right) >= SURE_SIDE and not is_sideways
    return Landmarks(in_photograph(disc), in_photograph(fovea), side if has_side else None, centring)


def _read(planes: NDArray[np.uint8], inside: NDArray[np.bool_], network: UNet) -> tuple[np.ndarray, float]:
    """The chances of disc and fovea at each pixel, and the log-odds of a right eye."""
    plain, mirrored = network(planes), network(planes[::-1, ::-1])[:, ::-1, ::-1]
    chances = inside * (1 + (np.tanh(plain[:2] / 2) + np.tanh(mirrored[:2] / 2)) / 2) / 2
    return chances, float((plain[2] - mirrored[2])[inside].mean()) / 2


def _peak(chance: NDArray[np.floating]) -> np.ndarray | None:
    """The centre of mass (x, y) of the highest hill, from the middle of the square."""
    top_y, top_x = divmod(int(chance.argmax()), SIZE)
    if chance[top_y, top_x] < SURE:
        return None
    y, x = np.nonzero(chance > chance[top_y, top_x] / 2)
    weights = chance[y, x] * (np.hypot(y - top_y, x - top_x) <= 2 * NEAR)
    return np.asarray(np.average([x, y], axis=1, weights=weights) - (SIZE - 1) / 2)
