"""Which vessels of a mask are arteries, and which are veins."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.disc import Disc
from fabc_dask.anatomy.retina import Retina
from fabc_dask.imaging.relief import FLAT, relief
from fabc_dask.imaging.vessel_types import CROSSING, VEIN, touching
from fabc_dask.networks.unet import UNet
from fabc_dask.vessels.skeleton import follow, thin

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

# A pixel has its segment's type unless its own log-odds against that are this high, as where an artery
# and a vein run side by side and the mask joins them.
OVERRULING = 0.75
# A crossing has these log-odds, and covers fewer pixels of the small copy than this.
CROSSING_LOG_ODDS, CROSSING_AREA = 1.0, 80
# A pixel of the small copy belongs to a vessel if this much of it, of 255, is covered.
COVERED = 40
# A narrow field shows larger vessels than the network knows, so it is shrunk until its disc is this wide.
LARGEST_DISC, LEAST_ZOOM = 100, 0.4
INPUTS = 6
# The second pass cannot tell higher log-odds from these.
SURE = 4


def type_vessels(
    retina: Retina, vessels: NDArray[np.bool_], disc: Disc | None, network: UNet | None = None
) -> Bytes | None:
    """`ARTERY`, `VEIN` or `CROSSING` at every pixel of `vessels`, a mask of the photograph's size.

    The mask may be any method's, or hand-drawn. A grey photograph gets None, since colour is the main sign.
    """
    if retina.is_grey:
        return None
    if disc and (zoom := LARGEST_DISC / (disc.diameter / retina.pixel[0])) < 1:
        retina = retina.zoomed(max(zoom, LEAST_ZOOM))
    network, window = network or shipped.unet("artery_vein"), retina.window
    coverage = cv2.convertScaleAbs(window.coverage(vessels), alpha=255)
    artery, crossing = type_log_odds(with_vessels(retina.photograph, retina.fov, coverage), network)
    covered = coverage > COVERED
    artery += OVERRULING * _segment_types(artery, covered)
    small = np.uint8(VEIN) - (artery > 0)
    small.flat[_crossings((crossing > CROSSING_LOG_ODDS) & covered, small * covered)] = CROSSING

    types = window.repeated(small)
    return np.multiply(types, vessels.view(np.uint8), out=types)


def with_vessels(photograph: Bytes, fov: NDArray[np.bool_], coverage: np.ndarray) -> Bytes:
    """What the network sees: the relief, how much of each pixel is vessel, and no `opinion` yet."""
    planes = np.empty((*fov.shape, INPUTS), np.uint8)
    others = [FLAT + (coverage >> 2), np.full_like(coverage, FLAT)]
    cv2.mixChannels([relief(photograph, fov), *others], [planes], np.arange(INPUTS).repeat(2).tolist())
    return planes


def opinion(artery: Any, planes: Any) -> Any:
    """The last plane of `with_vessels`, from earlier log-odds of artery. Takes arrays or tensors."""
    return FLAT + 0.5 + (planes[..., -2] - FLAT) * (artery / SURE).clip(-1, 1)


def type_log_odds(planes: Bytes, network: UNet) -> Floats:
    """Of artery and of crossing. The second pass sees the first, and so carries a type further along."""
    first = network(np.asarray(cv2.flip(planes, -1), np.uint8))[0, ::-1, ::-1]
    planes[..., -1] = opinion(first, planes)
    return network(planes)


def _segment_types(log_odds: Floats, vessels: NDArray[np.bool_]) -> Floats:
    """At each vessel pixel, 1 or -1: the sign of the mean along the nearest stretch between two junctions."""
    skeleton = np.pad(vessels, 1).view(np.uint8)
    thin(skeleton)
    paths = follow(skeleton)
    types = np.zeros(skeleton.size, np.float32)
    if len(paths.pixels):
        sums = np.add.reduceat(np.pad(log_odds, 1).ravel()[paths.pixels].clip(-4, 4), paths.starts[:-1])
        types[paths.pixels] = np.repeat(np.sign(sums), np.diff(paths.starts))
    types = np.where(paths.junctions, np.float32(0), types.reshape(skeleton.shape))[1:-1, 1:-1]
    # The nearest centreline outweighs the others.
    return np.sign(cv2.GaussianBlur(types, (17, 17), 1.5)) * vessels


def _crossings(likely: NDArray[np.bool_], types: Bytes) -> NDArray[np.intp]:
    """The flat positions of the patches of `likely` that are small, and in which an artery meets a vein.

    On a new camera the network also suspects whole trunks, above all on the disc.
    """
    pixels = np.flatnonzero(likely)
    patches = cv2.connectedComponents(likely.view(np.uint8))[1].ravel()[pixels].astype(np.intp)
    meet = np.bincount(patches, touching(types).flat[pixels]) > 0
    return pixels[(meet & (np.bincount(patches) < CROSSING_AREA))[patches]]
