"""The width of a vessel along its normal, between sub-pixel edges (after Bankhead et al. 2012).

An edge lies where the profile is halfway between the vessel's darkest value and the background on that side.
The mask only says where to look.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.jit import kernel
from fabc_dask.vessels.curves import Flags, Reals, sample
from fabc_dask.vessels.graph import Graph

# A profile has so many samples on each side, and reaches so many of the mask's widths, and some pixels more.
SAMPLES, REACH, MORE = 20, 1.7, 2.5
LEAST_REACH = 1 / 120  # Of the diameter, for a mask that is drawn far too thin.
AVERAGED = 3  # Points on each side.
# The background is the brightest value within this share of the width beyond an edge. A neighbour is darker.
BACKGROUND = 0.45
FAINTEST = 1.0  # Grey levels.
LOPSIDED = 0.4  # One side's depth over the other's.
# Blur adds a width to a vessel's own, as the sides of a right triangle add. Pixels alone add this much.
PIXEL_BLUR = 1.1
# In focus, an edge rises over this share of a vessel's width. The rest of its ramp is blur, and adds so much.
SHARP_RAMP, BLUR_PER_RAMP = 0.39, 0.92
# A stray width is off by so many times the median error, and by this logarithm of a ratio.
STRAY, LEAST_STRAY = 4.5, 0.2
# Shares of the diameter: a vessel counts in full from this width, as averaged so far to each side.
PRESENT, PRESENT_REACH = 1 / 200, 1 / 40


def edges(graph: Graph, plane: NDArray[np.uint8], diameter: float) -> Reals:
    """(point, 2): how far along the normal each edge is, in a plane in which vessels are dark.

    They are NaN in a junction, and where the vessel is too faint or touches another.
    """
    curves, clear = graph.curves, ~graph.tangled
    drawn = curves.medians(np.where(clear, graph.mask_widths, np.nan))[curves.owners[clear]].clip(1)
    spacings = (np.maximum(REACH * drawn, np.minimum(LEAST_REACH * diameter, 4 * drawn)) + MORE) / SAMPLES
    steps = (1j * graph.tangents[clear] * spacings).astype(np.complex64)
    across = steps[:, None] * np.arange(-SAMPLES, SAMPLES + 1, dtype=np.float32)
    across += curves.points[clear, None].astype(np.complex64)
    profiles = sample(plane, across, cv2.INTER_CUBIC)
    before = np.concatenate([[0], np.cumsum(clear)])
    first, stop = before[curves.shifted(-AVERAGED)[clear]], before[curves.shifted(AVERAGED)[clear] + 1]
    found = np.full((len(profiles), 3), np.nan)
    _half_depths(profiles, first, stop, drawn / 2 / spacings, 1 / spacings, found)

    left, right, ramps = (found - [SAMPLES, SAMPLES, 0]).T * spacings
    middles, widths = (left + right) / 2, right - left
    widths = np.sqrt(np.maximum(widths**2 - _blur(widths, ramps, drawn) ** 2, widths**2 / 4))
    types = graph.types[curves.owners[clear]]
    for kind in np.unique(types):  # Some observers draw arteries much thinner than veins.
        some = np.flatnonzero(types == kind)
        widths[some[_strays(widths[some], drawn[some])]] = np.nan
    offsets = np.full((len(clear), 2), np.nan)
    offsets[clear] = middles[:, None] + widths[:, None] * [-0.5, 0.5]
    return offsets


def _blur(widths: Reals, ramps: Reals, drawn: Reals) -> float:
    """The width that the photograph's blur adds, from how gently the edges of its widest vessels rise."""
    if not (found := ~np.isnan(widths)).any():
        return PIXEL_BLUR
    widest = found & (drawn >= np.quantile(drawn[found], 0.8))
    excess = np.median(ramps[widest] ** 2 - (SHARP_RAMP * widths[widest]) ** 2).clip(0) ** 0.5
    # No vessel can look thinner than the blur.
    return float(max(PIXEL_BLUR, BLUR_PER_RAMP * min(excess, np.quantile(widths[found], 0.25))))


def _strays(widths: Reals, drawn: Reals) -> Flags:
    """The widths that are far from those of other vessels whose masks are as wide.

    The profile has then taken in a neighbour, or a shadow. Masks that tell little about widths reject little.
    """
    if (found := ~np.isnan(widths)).sum() < 10:
        return ~found
    median, high = np.quantile(drawn[found], [0.5, 0.8])
    (x0, y0), (x1, y1) = (
        (np.median(drawn[found & some]), np.median(widths[found & some]))
        for some in (drawn <= median, drawn >= high)
    )
    slope = np.clip((y1 - y0) / max(x1 - x0, 1e-9), 0, 1.5 * y1 / x1)
    errors = np.abs(np.log(widths / np.maximum(y1 + slope * (drawn - x1), y0 / 2)))
    return np.asarray(errors > max(STRAY * np.median(errors[found & (drawn >= median)]), LEAST_STRAY))


def filled(graph: Graph, widths: Reals) -> Reals:
    """A width for every point: near its segment's median, which stands in where there is none.

    A segment with no width at all gets its mask's, scaled as the masks of the others had to be.
    """
    curves, measured = graph.curves, ~np.isnan(widths)
    if not measured.any():
        return widths
    medians, ratio = curves.medians(widths), np.median(widths[measured] / graph.mask_widths[measured])
    usual = np.where(np.isnan(medians), ratio * curves.medians(graph.mask_widths), medians)[curves.owners]
    everywhere = np.where(measured, widths.clip(usual / 1.5, usual * 1.5), usual)
    # In the disc, or where little could be measured, a segment is often several vessels in one blot.
    doubtful = (graph.in_disc | (curves.sums(measured) < curves.sums(~measured)))[curves.owners]
    if (sure := everywhere[~doubtful]).size:
        everywhere[doubtful] = everywhere[doubtful].clip(None, np.quantile(sure, 0.99))
    return everywhere


def presence(graph: Graph, widths: Reals, diameter: float) -> Reals:
    """How much each point counts towards density and fractal dimension, from 0 to 1.

    Whether the thinnest vessels are found at all follows the focus, the light and who draws them.
    """
    curves, reach = graph.curves, round(PRESENT_REACH * diameter / graph.step)
    means = curves.running_sums(widths, reach) / (curves.shifted(reach) - curves.shifted(-reach) + 1)
    if np.isnan(means).all():
        return np.ones(len(means))
    # The main vessels always count, also in a very wide field.
    full = min(PRESENT * diameter, 0.9 * np.quantile(means, 0.95))
    return np.interp(means, (full / 2, full), (0, 1))


@kernel
def _half_depths(
    profiles: NDArray[np.uint8],
    first: np.ndarray,
    stop: np.ndarray,
    radii: Reals,
    pixels: Reals,
    found: Reals,
) -> None:
    """Of the mean of the profiles from `first` to `stop`: both edges, and its depth over their slope.

    All lengths are in samples.
    """
    last, rims = 2 * SAMPLES, np.empty(2, np.intp)
    mean, at, depths, slopes = np.empty(last + 1), np.empty(2), np.empty(2), np.empty(2)
    for row in range(len(profiles)):
        mean[:] = 0
        for other in range(first[row], stop[row]):
            for i in range(last + 1):
                mean[i] += profiles[other, i] / (stop[row] - first[row])
        core, darkest = int(radii[row] + 0.5), 255.0
        for side in range(2):  # A thin mask can lie within the light reflex.
            out = 2 * side - 1
            i = SAMPLES + out * core
            while abs(i - SAMPLES) < SAMPLES // 2 and mean[i + out] < mean[i]:
                i += out
            at[side] = rims[side] = i
        for i in range(rims[0], rims[1] + 1):
            darkest = min(darkest, mean[i])
        for _ in range(3):  # The background's place follows from the width, and the width from it.
            beyond = BACKGROUND * (at[1] - at[0]) + pixels[row]
            for side in range(2):
                out = 2 * side - 1
                i, brightest = int(at[side] + 0.5), darkest
                while 0 <= i <= last and (i - at[side]) * out <= beyond:
                    brightest, i = max(brightest, mean[i]), i + out
                depths[side], level = brightest - darkest, (brightest + darkest) / 2
                # Coming from outside, this takes no notice of a central light reflex.
                i = rims[side]
                while mean[i] > level:
                    i -= out
                while 0 < i + out < last and mean[i + out] <= level:
                    i += out
                slopes[side] = max(mean[i + out] - mean[i], 1e-9)
                at[side] = i + out * min((level - mean[i]) / slopes[side], 1.0)
        shallower, deeper = min(depths[0], depths[1]), max(depths[0], depths[1])
        if shallower >= max(FAINTEST, LOPSIDED * deeper) and 1 < at[0] < SAMPLES < at[1] < last - 1:
            found[row, 0], found[row, 1] = at[0], at[1]
            found[row, 2] = (shallower + deeper) / (slopes[0] + slopes[1])
