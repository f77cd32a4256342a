"""The method `unet`: the shipped network's log-odds and, once it is trained, trees that correct them."""

import base64
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.resources import files
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fabc_dask.errors import FabcError
from fabc_dask.imaging.relief import FLAT, relief
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Floats, Mask, Method, Parameters, Prepared, Training
from fabc_dask.methods.unet.styles import OUTPUTS, STYLES, StyleName
from fabc_dask.networks.unet import UNet

# The trees also see the log-odds blurred at these scales, which tell a trunk's edge from a twig.
SIGMAS = (1.5, 4)
# A small photograph's own pixels blur its twigs, and it would lose some that a large one keeps. So it is
# sharpened: fully up to the first diameter, and not at all from the second.
SHARPENING, SHARPENED_BETWEEN = 1.3, (600, 1100)
# No relief is 0 in its last plane, so that marks what lies beyond the frame.
_BEYOND = 0
_MIRRORS = (np.s_[..., :, :], np.s_[..., ::-1, :], np.s_[..., :, ::-1], np.s_[..., ::-1, ::-1])


class UnetParameters(Parameters):
    fov_diameter: float = Field(640, ge=32, le=2000)
    # Draw as the observers of one public set did. None is their consensus.
    style: StyleName | None = None
    trees: int = Field(60, ge=1, le=5000)
    depth: int = Field(6, ge=1, le=8)
    learning_rate: float = Field(0.15, gt=0, le=1)
    samples: int = Field(1_000_000, ge=1000, le=4_000_000)

    def working_diameter(self, diameter: float) -> float:
        return self.fov_diameter * STYLES[self.style].zoom


class Unet(Method):
    """`learned` has a `threshold`, `trees` or None, and a `network`, without which the shipped one runs."""

    name = "unet"
    parameter_type = UnetParameters
    parameters: UnetParameters

    def __init__(self, parameters: UnetParameters, learned: Mapping[str, Any] | None = None) -> None:
        self.parameters, self.style = parameters, STYLES[parameters.style]
        self.network = (
            UNet(_decode(learned["network"])) if learned and "network" in learned else shipped_network()
        )
        layout = self.network.layout
        if (layout.inputs, layout.outputs) != (4, len(OUTPUTS)):
            raise ValueError("the network is not one that draws vessels")
        self.stride, self.halo, self.trees = layout.stride, layout.halo, None
        # Without trees nothing reads the rest of the stack, so it is not computed.
        self.feature_names = ("log_odds",)
        if learned is None or learned["trees"] is not None:
            self.halo += -(-3 * int(max(SIGMAS)) // self.stride) * self.stride
            self.feature_names += (
                *(f"log_odds_{output}" for output in OUTPUTS),
                *(f"log_odds_blurred_{sigma}" for sigma in SIGMAS),
                *(f"last_layer_{channel}" for channel in range(layout.widths[0])),
            )
        if learned is not None:
            self.threshold = float(learned["threshold"])
            if learned["trees"] is not None:
                from fabc_dask.boosting.trees import Trees

                self.trees = Trees.restore(learned["trees"], len(self.feature_names))

    def learned(self) -> dict[str, Any]:
        trees = self.trees and self.trees.describe()
        return {"threshold": self.threshold, "trees": trees, "network": _encode(self.network.weights)}

    def prepare(self, photograph: NDArray[np.uint8], fov: Mask, own_diameter: float) -> Prepared:
        gain = SHARPENING * np.interp(own_diameter, SHARPENED_BETWEEN, (1, 0))
        if gain and self.parameters.style is None:
            soft = cv2.GaussianBlur(photograph, (0, 0), 0.8 * self.parameters.fov_diameter / own_diameter)
            photograph = np.asarray(cv2.addWeighted(photograph, 1 + gain, soft, -gain, 0), np.uint8)
        return Prepared(np.stack(cv2.split(relief(photograph, fov))))

    @cached_property
    def _styled(self) -> UNet:
        """The network whose first output is the style's, and whose others, if needed, are each set's."""
        others = np.eye(len(OUTPUTS)).tolist() if len(self.feature_names) > 1 else []
        return self.network.mixed([self.style.mixture, *others], [self.style.offset] + [0] * len(others))

    def extend(self, planes: Floats, rows: tuple[int, int], columns: tuple[int, int]) -> Floats:
        return np.pad(planes, ((0, 0), rows, columns), constant_values=_BEYOND)

    def _run(self, tile: np.ndarray) -> tuple[Floats, np.ndarray, np.ndarray]:
        """The log-odds and the last layer within the frame, and the tile's margins beyond it."""
        alone, marks = len(self.feature_names) == 1, np.asarray(tile[-1], np.uint8)
        left, top, width, height = cv2.boundingRect(marks) if marks.any() else (0, 0, *marks.shape[::-1])
        framed = np.s_[:, top : top + height, left : left + width]
        margins = ((top, len(marks) - top - height), (left, marks.shape[1] - left - width))
        # Out to the stride, so that every tile's mirror image has the same grid.
        ragged = ((0, 0), (0, -height % self.stride), (0, -width % self.stride))
        planes = np.pad(np.asarray(tile[framed], np.uint8), ragged, constant_values=FLAT)

        def pixels(mirror: Any) -> np.ndarray:
            return cv2.merge(list(np.ascontiguousarray(planes[mirror])))

        plain = pixels(_MIRRORS[0])
        log_odds, last = (
            (self._styled(plain), np.empty((0, 1, 1), np.uint8))
            if alone
            else self._styled.with_last_layer(plain)
        )
        if self.style.mirrored:
            log_odds += sum(self._styled(pixels(mirror))[mirror] for mirror in _MIRRORS[1:])
            log_odds /= len(_MIRRORS)
        return log_odds[:, :height, :width], last[:, : -(-height // 2), : -(-width // 2)], np.array(margins)

    def features(self, tile: np.ndarray, constants: tuple[float, ...]) -> Floats:
        inner = np.s_[..., self.halo : -self.halo, self.halo : -self.halo]
        log_odds, last, margins = self._run(tile)
        if len(self.feature_names) == 1:
            return _with_margins(log_odds, margins - self.halo)
        log_odds, last = _with_margins(log_odds, margins), _with_margins(last, margins // 2)
        # In integers, whose rounding cannot depend on where a pixel lies in its tile.
        whole = (log_odds[0] * 32 + 512).astype(np.uint16) * np.uint16(32)
        blurred = [
            cv2.GaussianBlur(whole, (2 * int(3 * sigma) + 1,) * 2, sigma)[inner] / 1024 - 16
            for sigma in SIGMAS
        ]
        doubled = [
            cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR_EXACT)[inner] for plane in last
        ]
        return np.stack([*log_odds[inner], *blurred, *doubled], dtype=np.float32)

    def score(self, features: Floats) -> Floats:
        log_odds = features[0].copy()
        if self.trees:
            self.trees.add_to(log_odds.ravel(), np.ascontiguousarray(features).reshape(len(features), -1))
        return log_odds

    def fit(self, training: Training) -> Iterator[Self]:
        from fabc_dask.methods.unet.training import adapt

        return adapt(self, training)


def _with_margins(planes: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Add ((top, bottom), (left, right)) margins of zeros, and cut off those that are negative."""
    (top, bottom), (left, right) = (-margins).clip(0)
    kept = planes[:, top : planes.shape[1] - bottom, left : planes.shape[2] - right]
    return np.pad(kept, ((0, 0), *margins.clip(0)))


def shipped_network() -> UNet:
    with (files(__package__) / "vessels.npz").open("rb") as file, np.load(file) as arrays:
        return UNet(dict(arrays))


def consensus_network() -> UNet:
    """The shipped network with one output, in the default style."""
    return shipped_network().mixed([STYLES[None].mixture], STYLES[None].offset)


def in_style(model: Model, style: str | None) -> Model:
    """`model`, drawing as the observers of `drive`, `chase` or `hrf` did. None leaves any model as it is."""
    if style is None:
        return model
    if style not in STYLES:
        raise FabcError(f"there is no style {style!r}: choose from {', '.join(filter(None, STYLES))}")
    fitted = model.fitted
    if not isinstance(fitted, Unet) or fitted.trees:
        raise FabcError("only the shipped model unet has styles: a trained model draws as its own labels do")
    return Model(
        Unet(fitted.parameters.model_copy(update={"style": style}), fitted.learned()), model.training_images
    )


def _encode(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Kernels are bytes, and go in base 64. The few other numbers go as they are."""
    return {
        name: {"shape": list(array.shape), "bytes": base64.b64encode(array.tobytes()).decode()}
        if array.dtype == np.int8
        else array.tolist()
        for name, array in weights.items()
    }


def _decode(described: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {
        name: np.frombuffer(base64.b64decode(entry["bytes"]), np.int8).reshape(entry["shape"])
        if isinstance(entry, dict)
        else np.array(entry, np.float32)
        for name, entry in dict(described).items()
    }
