"""What the cascade's stages see of a photograph, and of the stage before."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from fabc_dask.features.filtering import centre, radius
from fabc_dask.features.patches import PatchSampler, Point, Votes, pack_corners, vessel_angles
from fabc_dask.features.shape import SHAPE_NAMES, shape_stack
from fabc_dask.features.streaks import STREAK_NAMES, streaks
from fabc_dask.imaging.border import extend_border
from fabc_dask.imaging.contrast import wide_blur
from fabc_dask.methods.protocol import Floats, Mask

Pixels = NDArray[np.intp]

# The photograph's planes, the figures of a pixel's neighbourhood, and the map of the stage before.
GREEN, RED, CONTRAST, GRAIN, BRIGHTNESS, REDNESS, *STREAKS, RIM, SOFT_GREEN, COARSE_GREEN, MAP, SOFT_MAP = (
    range(14)
)
NEIGHBOURHOOD = range(CONTRAST, RIM + 1)

MARGIN = 26
RIM_PIXELS = 4
FIRST_SIGMAS = (1.0, 2.0, 4.4)
LAST_SIGMAS = (0.8, 2.2)
LAST_PLANES = (
    "map",
    "log_odds",
    "first_log_odds",
    "own_log_odds",
    "nearby",
    "around",
    "green",
    "contrast",
    "grain",
    "rim",
    *STREAK_NAMES,
    "slope_y",
    *(f"map_{name}" for name in STREAK_NAMES),
)
LAST_HALO = radius(max(LAST_SIGMAS))
STRIP_ROWS = 32
# Patches are read from bytes. The map is stretched to the range of the other planes.
STEPS_PER_UNIT, MAP_GAIN = 32, 3
OUTSIDE_LOG_ODDS = -8.0
# Past the larger, a camera's pixels show nothing more, and so must not change the result.
OWN_DIAMETERS = (500, 1600)
# The offset keeps the noise of a dark corner from looking like contrast.
LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 6)


def _grid(plane: int, along: tuple[float, ...], across: tuple[float, ...]) -> list[Point]:
    """Points at these distances, on both sides of the pixel."""
    signed = [
        sorted({sign * distance + 0.0 for distance in axis for sign in (1, -1)}) for axis in (along, across)
    ]
    return [Point(plane, u, v) for u in signed[0] for v in signed[1]]


PATCH = (
    *_grid(GREEN, (0, 1), (0, 1, 2, 3)),
    *_grid(GREEN, (2.5,), (0, 1, 2)),
    *_grid(SOFT_GREEN, (0,), (4.5, 6.5, 9)),
    *_grid(SOFT_GREEN, (3.5,), (4, 7)),
    *_grid(SOFT_GREEN, (4.5,), (0, 1.5, 3)),
    *_grid(SOFT_GREEN, (7.5,), (0, 2)),
    *_grid(SOFT_GREEN, (11,), (0, 2.5)),
    *_grid(COARSE_GREEN, (0, 18), (15,)),
    *_grid(COARSE_GREEN, (9,), (9,)),
    *_grid(RED, (0,), (0, 2.5, 6)),
    *_grid(RED, (5,), (0,)),
    *_grid(MAP, (0,), (0, 1.5, 3)),
    *_grid(MAP, (3, 7), (0, 2.5)),
    *_grid(SOFT_MAP, (0,), (5.5, 9)),
    *_grid(SOFT_MAP, (6,), (7,)),
    *_grid(SOFT_MAP, (11, 18), (0, 4)),
    *_grid(SOFT_MAP, (24,), (0,)),
    *(Point(plane, 0, 0) for plane in NEIGHBOURHOOD),
)
# After the patch come the photograph's own scale and the log-odds so far.
SCALE_INPUT, LOG_ODDS_INPUT, PATCH_INPUTS = range(len(PATCH), len(PATCH) + 3)
FIRST_FEATURES = RIM + 1 + len(SHAPE_NAMES) * len(FIRST_SIGMAS)
# A patch stage predicts the labels at these points, and votes on them. The pixel's own comes first.
LABELS = (
    Point(0, 0, 0),
    *_grid(0, (0,), (1, 2)),
    *_grid(0, (1, 2, 4, 6, 8, 11), (0,)),
    *_grid(0, (1, 3, 6), (1,)),
)
SAY = (3, *[1] * (len(LABELS) - 1))
# A patch is turned so that the earlier map is higher at the first of each pair than at the second.
COMPASS = (Point(SOFT_MAP, 5, 0), Point(SOFT_MAP, -5, 0), Point(SOFT_MAP, 0, 2), Point(SOFT_MAP, 0, -2))


def blur(plane: Floats, sigma: float, out: Floats | None = None) -> Floats:
    size = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(plane, (size, size), sigma, dst=out), np.float32)


class FeaturePlanes:
    """Planes with a margin, in which lighting and contrast are evened out, and the log-odds so far.

    `own_diameter` is that of the field of view before it was rescaled. How wide observers draw a vessel, and
    how thin a one they draw at all, depends on it.
    """

    def __init__(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> None:
        self._scale = 2 * np.log(np.clip(own_diameter, *OWN_DIAMETERS) / 1000)
        self.shape = (fov.shape[0], fov.shape[1])
        self.fov = np.pad(fov, MARGIN)
        self.planes = planes = np.empty((SOFT_MAP + 1, *self.fov.shape), np.float32)
        self.log_odds = np.full(self.fov.shape, OUTSIDE_LOG_ODDS, np.float32)
        self.first_log_odds = self.own_log_odds = self.log_odds
        self.votes = Votes(LABELS, SAY, self.fov.shape)
        inside = self.fov[::3, ::3]
        for plane, channel, lighting in ((GREEN, 1, BRIGHTNESS), (RED, 0, REDNESS)):
            extended = extend_border(
                cv2.LUT(cv2.extractChannel(photograph, channel), LOGARITHM), fov, RIM_PIXELS
            )
            cv2.copyMakeBorder(extended, *(MARGIN,) * 4, cv2.BORDER_REPLICATE, dst=planes[plane])
            planes[lighting] = wide_blur(planes[plane], 12)
            planes[plane] -= planes[lighting]
            planes[lighting] -= planes[lighting, ::3, ::3][inside].mean()
            planes[lighting] *= 2

        soft = blur(planes[GREEN], 1)
        detail = cv2.absdiff(soft, blur(planes[GREEN], 3))
        typical = max(float(detail[::3, ::3][inside].mean()), 1e-3)
        contrast = wide_blur(detail, 24) / typical
        gain = 1 / (typical * np.sqrt(8 + 8 * contrast))
        planes[CONTRAST] = np.log(contrast + 0.1)
        planes[GRAIN] = np.log(wide_blur(cv2.absdiff(planes[GREEN], soft), 8) * gain + 0.01) + 2
        for plane in (GREEN, RED):
            # Exudates and the optic disc would otherwise swamp the filters.
            planes[plane] *= gain
            planes[plane] /= np.sqrt(1 + np.abs(planes[plane]) / 2)
        blur(planes[GREEN], 1, planes[SOFT_GREEN])
        blur(planes[GREEN], 3, planes[COARSE_GREEN])
        blur(planes[RED], 1, planes[RED])
        streaks(planes[GREEN], MARGIN, planes[STREAKS[0] : RIM])
        planes[RIM] = np.minimum(cv2.distanceTransform(self.fov.view(np.uint8), cv2.DIST_L2, 3), 20) / 10
        self._corners = np.empty(planes.shape, np.uint32)
        for plane in range(MAP):
            pack_corners(planes[plane], STEPS_PER_UNIT, self._corners[plane])
        self._patch, self._compass = (
            PatchSampler(points, self._corners, STEPS_PER_UNIT) for points in (PATCH, COMPASS)
        )

    def first_features(self) -> Iterator[tuple[tuple[slice, slice], Floats]]:
        """Strips that cover the field of view, each with its features for the first stage."""
        for top in range(MARGIN, MARGIN + self.shape[0], STRIP_ROWS):
            bottom = min(top + STRIP_ROWS, MARGIN + self.shape[0])
            if len(columns := np.flatnonzero(self.fov[top:bottom].any(axis=0))):
                left, right = columns[0], columns[-1] + 1
                tile = self.planes[: RIM + 1, top - MARGIN : bottom + MARGIN, left - MARGIN : right + MARGIN]
                yield (slice(top, bottom), slice(left, right)), shape_stack(tile, FIRST_SIGMAS, MARGIN)

    def candidates(self, floor: float, ceiling: float, squares: int) -> Pixels:
        """Flat positions of the pixels still in doubt, on one colour of a chessboard."""
        doubtful = (self.log_odds > floor) & (self.log_odds < ceiling) & self.fov
        doubtful[::2, squares::2] = doubtful[1::2, 1 - squares :: 2] = False
        return np.flatnonzero(doubtful)

    def _map(self) -> Floats:
        """The square root of the probability, in which faint vessels show too."""
        root = self.planes[MAP]
        np.exp(-self.log_odds, out=root)
        root += 1
        np.divide(self.fov, np.sqrt(root, out=root), out=root)
        return root

    def frames(self, pixels: Pixels) -> Pixels:
        """Bring the map up to date, and return the frame in which each pixel's patch is taken."""
        blur(self._map(), 1.5, self.planes[SOFT_MAP])
        for plane in (MAP, SOFT_MAP):
            pack_corners(self.planes[plane], MAP_GAIN * STEPS_PER_UNIT, self._corners[plane])
        frames = 4 * vessel_angles(self.planes[MAP], pixels, 2.5)
        sides = np.empty((len(pixels), len(COMPASS)), np.float32)
        self._compass.sample(pixels, frames, sides)
        return frames + (sides[:, 0] < sides[:, 1]) + 2 * (sides[:, 2] < sides[:, 3])

    def patches(self, pixels: Pixels, frames: Pixels, block: int) -> Iterator[tuple[slice, Floats]]:
        """Blocks of (pixel, input). Each overwrites the one before."""
        buffer = np.empty((block, PATCH_INPUTS), np.float32)
        buffer[:, SCALE_INPUT] = self._scale
        for start in range(0, len(pixels), block):
            part = slice(start, start + block)
            inputs = self._patch.sample(pixels[part], frames[part], buffer[: len(pixels[part])])
            inputs[:, LOG_ODDS_INPUT] = self.log_odds.ravel()[pixels[part]] / 4
            yield part, inputs

    def last_planes(self) -> Floats:
        """`LAST_PLANES`, without the margin."""
        root = self._map()
        planes = (
            root,
            self.log_odds,
            self.first_log_odds,
            self.own_log_odds,
            blur(self.log_odds, 1),
            wide_blur(root, 8),
        )
        given = (self.planes[plane] for plane in (SOFT_GREEN, CONTRAST, GRAIN, RIM, *STREAKS))
        lines = np.empty((len(STREAK_NAMES), *root.shape), np.float32)
        streaks(self.log_odds * np.float32(-0.5), MARGIN, lines)
        slope = cv2.Sobel(root, -1, 0, 1)
        return np.stack([centre(plane, self.shape) for plane in (*planes, *given, slope, *lines)])


def last_features(tile: Floats) -> Floats:
    return shape_stack(tile, LAST_SIGMAS, LAST_HALO)
