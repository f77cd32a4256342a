"""The first four stages of MobileNetV3-small (Howard et al. 2019), as a fixed description of a picture."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from fabc_dask.networks.graph import Graph

STAGES = 4
MIDDLE = 0.4  # Of the picture's side.
_IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)[:, None, None]
_IMAGENET_SPREAD = np.array([58.395, 57.12, 57.375], np.float32)[:, None, None]
_FLOAT = 1  # ONNX's number for float32.


def folded(timm: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The weights that `describer` takes, from timm's: each normalisation is folded into its convolution."""
    norms = {
        "conv_stem": "bn1",
        "blocks.0.0.conv_dw": "blocks.0.0.bn1",
        "blocks.0.0.conv_pw": "blocks.0.0.bn2",
    }
    weights: dict[str, np.ndarray] = {}
    for name in sorted(key.removesuffix(".weight") for key, array in timm.items() if array.ndim == 4):
        if name != "conv_stem" and not name.startswith(tuple(f"blocks.{stage}." for stage in range(STAGES))):
            continue
        kernel, (block, _, part) = timm[f"{name}.weight"], name.rpartition(".")
        if block.endswith(".se"):
            bias = timm[f"{name}.bias"]
        else:
            norm = norms.get(name) or f"{block}.bn{('conv_pw', 'conv_dw', 'conv_pwl').index(part) + 1}"
            gain = timm[f"{norm}.weight"] / np.sqrt(timm[f"{norm}.running_var"] + 1e-5)
            kernel = kernel * gain[:, None, None, None]
            bias = timm[f"{norm}.bias"] - timm[f"{norm}.running_mean"] * gain
        weights |= {f"{name}.kernel": kernel, f"{name}.bias": bias}
    return weights


def describer(weights: Mapping[str, np.ndarray]) -> Callable[[NDArray[np.uint8]], NDArray[np.float32]]:
    """A function from (H, W, 3) RGB bytes to the mean of every channel, inside each block and after it.

    Those inside the last two stages' blocks are also averaged over the middle of the picture alone.
    """
    graph = Graph("uint8", (1, "height", "width", 3))
    means, late = [], []

    def convolve(planes: str, name: str, activation: str = "", stride: int = 1) -> str:
        kernel = weights[f"{name}.kernel"]
        shape = {"pads": [kernel.shape[2] // 2] * 4, "strides": [stride] * 2}
        groups = len(kernel) if name.endswith("_dw") else 1
        planes = graph.add("Conv", planes, kernel, weights[f"{name}.bias"], group=groups, **shape)
        return graph.add(activation, planes) if activation else planes

    def mean(planes: str) -> str:
        means.append(graph.add("GlobalAveragePool", planes))
        return means[-1]

    planes = graph.add("Cast", graph.add("Transpose", graph.input, perm=[0, 3, 1, 2]), to=_FLOAT)
    planes = graph.add("Div", graph.add("Sub", planes, _IMAGENET_MEAN), _IMAGENET_SPREAD)
    planes = convolve(planes, "conv_stem", "HardSwish", 2)
    for block in sorted(name.removesuffix(".conv_dw.kernel") for name in weights if "_dw.kernel" in name):
        stage, position = map(int, block.split(".")[1:])
        activation = "Relu" if stage < 2 else "HardSwish"
        inner = convolve(planes, f"{block}.conv_pw", activation) if stage else planes
        inner = convolve(inner, f"{block}.conv_dw", activation, 2 if position == 0 and stage != 3 else 1)
        squeezed = mean(inner)
        if stage >= STAGES - 2:
            late.append(inner)
        if f"{block}.se.conv_reduce.kernel" in weights:
            gate = convolve(convolve(squeezed, f"{block}.se.conv_reduce", "Relu"), f"{block}.se.conv_expand")
            gate = graph.add("Add", graph.add("Div", gate, np.float32(6)), np.float32(0.5))
            inner = graph.add("Mul", inner, graph.add("Clip", gate, np.float32(0), np.float32(1)))
        inner = convolve(inner, f"{block}.conv_pwl" if stage else f"{block}.conv_pw")
        planes = graph.add("Add", planes, inner) if position else inner
        mean(planes)
    run = graph.compile(graph.add("Concat", *means, axis=1), graph.add("Concat", *late, axis=1))

    def describe(picture: NDArray[np.uint8]) -> NDArray[np.float32]:
        (whole,), (maps,) = run(np.ascontiguousarray(picture)[None])
        top, left = (round(side * (1 - MIDDLE) / 2) for side in maps.shape[1:])
        return np.concatenate([whole.ravel(), maps[:, top:-top, left:-left].mean(axis=(1, 2))])

    return describe
