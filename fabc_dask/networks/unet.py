"""Run a U-Net in 8-bit integers. Their sums are exact, so an output does not depend on the tiling."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fabc_dask.networks.graph import Graph, Run
from fabc_dask.networks.layout import HIDDEN_STEP, LARGEST_WEIGHT, OUTPUT_STEP, ZERO, Convolution, Layout

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

PARTS = ("kernel", "step", "bias")


def layer_arrays(name: str, kernel: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    """What a `UNet` keeps of one layer: the kernel in whole steps, each output's step, and the bias."""
    step = np.abs(kernel).max(axis=(1, 2, 3)).clip(1e-5).astype(np.float32) / np.float32(LARGEST_WEIGHT)
    rounded = np.ascontiguousarray(np.rint(kernel / step[:, None, None, None]), np.int8)
    return {f"{name}.kernel": rounded, f"{name}.step": step, f"{name}.bias": bias.astype(np.float32)}


class UNet:
    """A trained network. Its layout follows from the shapes of its `weights`, or ValueError is raised."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        try:
            levels = sum(name.startswith("down") and name.endswith(".kernel") for name in weights)
            widths = tuple(len(weights[f"down{level}.kernel"]) for level in range(levels))
            self.layout = Layout(weights["down0.kernel"].shape[1], widths, len(weights["head.kernel"]) // 4)
            self.weights = {
                f"{layer.name}.{part}": weights[f"{layer.name}.{part}"]
                for layer in self.layout.layers()
                for part in PARTS
            }
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"the weights are not a U-Net's: {error}") from error
        for layer in self.layout.layers():
            kernel, step, bias = _arrays(self.weights, layer.name)
            shape = (layer.outputs, layer.inputs, layer.size, layer.size)
            fits = kernel.shape == shape and kernel.dtype == np.int8 and step.shape == bias.shape == shape[:1]
            if not (fits and np.isfinite([step, bias]).all() and (step > 0).all()):
                raise ValueError(f"the weights of the layer {layer.name} do not fit the layers around it")

    def __reduce__(self) -> tuple[Any, ...]:
        return UNet, (self.weights,)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in self.weights.values())

    def mixed(self, mixture: ArrayLike, offsets: ArrayLike = 0) -> UNet:
        """The network whose outputs are `mixture @ outputs + offsets`."""
        kernel, step, bias = _arrays(self.weights, "head")
        by_quarter = np.kron(np.asarray(mixture, np.float64), np.eye(4))
        # Not by BLAS, whose rounding differs between processors.
        kernel = (by_quarter[..., None, None, None] * (kernel * step[:, None, None, None])).sum(axis=1)
        bias = (by_quarter * bias).sum(axis=1).reshape(-1, 4) + np.reshape(offsets, (-1, 1))
        return UNet(self.weights | layer_arrays("head", kernel, bias.ravel()))

    def __call__(self, planes: Bytes) -> Floats:
        """The (output, H, W) log-odds of (H, W, input) bytes."""
        (head,) = self._outputs(self._padded(planes))
        return _log_odds(head, planes.shape)

    def with_last_layer(self, planes: Bytes) -> tuple[Floats, Bytes]:
        """The log-odds, and the (channel, H / 2, W / 2) layer that they come from, its sides rounded up."""
        head, last = self._both(self._padded(planes))
        return _log_odds(head, planes.shape), last[0, :, : -(-len(planes) // 2), : -(-planes.shape[1] // 2)]

    def _padded(self, planes: Bytes) -> Bytes:
        below, right = (-side % self.layout.stride for side in planes.shape[:2])
        if below or right:
            planes = np.pad(planes, ((0, below), (0, right), (0, 0)), constant_values=ZERO)
        return np.ascontiguousarray(planes).reshape(1, *planes.shape[:2], -1)

    @cached_property
    def _outputs(self) -> Run:
        graph, _, head = self._graph()
        return graph.compile(head)

    @cached_property
    def _both(self) -> Run:
        graph, last, head = self._graph()
        return graph.compile(head, last)

    def _graph(self) -> tuple[Graph, str, str]:
        graph = Graph("uint8", (1, "height", "width", self.layout.inputs))
        planes = graph.add("Transpose", graph.input, perm=[0, 3, 1, 2])
        last, head = self.layout.apply(planes, _IntegerOperations(graph, self.weights))
        return graph, last, graph.add("Transpose", head, perm=[0, 2, 3, 1])


def _arrays(weights: Mapping[str, np.ndarray], layer: str) -> list[np.ndarray]:
    return [weights[f"{layer}.{part}"] for part in PARTS]


def _log_odds(head: Bytes, shape: tuple[int, ...]) -> Floats:
    _, height, width, _ = head.shape
    # Two bytes that are neighbours in a row move as one.
    pairs = head.view(np.uint16).reshape(height, width, -1, 2).transpose(2, 0, 3, 1)
    planes = np.ascontiguousarray(pairs).view(np.uint8).reshape(-1, 2 * height, 2 * width)
    log_odds = np.subtract(planes[:, : shape[0], : shape[1]], ZERO, dtype=np.float32)
    log_odds *= OUTPUT_STEP
    return log_odds


class _IntegerOperations:
    """A byte cannot go below its zero point of 0, and that is the ReLU."""

    def __init__(self, graph: Graph, weights: Mapping[str, np.ndarray]) -> None:
        self.graph, self.weights = graph, weights

    def convolve(self, planes: str, layer: Convolution) -> str:
        kernel, step, bias = _arrays(self.weights, layer.name)
        source = np.float32(HIDDEN_STEP), np.uint8(ZERO if layer.name == "down0" else 0)
        is_head = layer.name == "head"
        result = np.float32(OUTPUT_STEP if is_head else HIDDEN_STEP), np.uint8(ZERO if is_head else 0)
        whole_bias = np.rint(bias / (step * HIDDEN_STEP)).clip(-(2**30), 2**30).astype(np.int32)
        operands = (planes, *source, kernel, step.astype(np.float32), np.int8(0), *result, whole_bias)
        return self.graph.add("QLinearConv", *operands, pads=[layer.padding] * 4, strides=[layer.stride] * 2)

    def merge(self, coarse: str, fine: str) -> str:
        add, scale = self.graph.add, (np.float32(HIDDEN_STEP), np.uint8(0))
        # The runtime keeps channels last, and cancels these transpositions. There, repeating the channels and
        # then the row is the same as Resize, but copies whole blocks.
        coarse, fine = (add("Transpose", planes, perm=[0, 2, 3, 1]) for planes in (coarse, fine))
        doubled = add("Reshape", add("Tile", coarse, np.array([1, 1, 2, 2], np.int64)), add("Shape", fine))
        total = add("com.microsoft.QLinearAdd", doubled, *scale, fine, *scale, *scale)
        return add("Transpose", total, perm=[0, 3, 1, 2])
