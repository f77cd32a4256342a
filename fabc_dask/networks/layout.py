"""The layers of a U-Net, written once for the code that trains it and the code that runs it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

# Every plane is bytes. A hidden byte b stands for b / 32, an input byte for (b - 128) / 32, and an output
# byte for (b - 128) / 8. Training clips to the same range, so nothing is left to calibrate.
HIDDEN_STEP = 1 / 32
OUTPUT_STEP = 1 / 8
ZERO = 128
# Processors without VNNI add pairs of products in 16 bits, which weights up to this never overflow.
LARGEST_WEIGHT = 63


class Convolution(NamedTuple):
    """One layer. Its output is its input's size over `stride`. Only the head has no ReLU."""

    name: str
    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1

    @property
    def padding(self) -> int:
        return (self.size - 1) // 2


class Operations[Planes](Protocol):
    def convolve(self, planes: Planes, layer: Convolution) -> Planes: ...

    def merge(self, coarse: Planes, fine: Planes) -> Planes:
        """Repeat each pixel of `coarse` twice along both axes, and add `fine`."""


@dataclass(frozen=True)
class Layout:
    """A U-Net whose levels have `widths` channels, at 1/2, 1/4, ... of the input's size.

    The head gives each of the `outputs` as four planes at half size: the 2 x 2 pixels of the input.
    """

    inputs: int
    widths: tuple[int, ...]
    outputs: int

    @property
    def stride(self) -> int:
        """The sides of an input, and the offsets of its tiles, are multiples of this."""
        return int(2 ** len(self.widths))

    @property
    def halo(self) -> int:
        """The margin that a tile needs, if its edges lie on multiples of the stride."""
        return 4 * self.stride

    def apply[Planes](self, planes: Planes, operations: Operations[Planes]) -> tuple[Planes, Planes]:
        """The last hidden layer and the head."""
        convolve, levels = operations.convolve, []
        for level, (before, width) in enumerate(zip((self.inputs, *self.widths), self.widths, strict=False)):
            planes = convolve(planes, Convolution(f"down{level}", before, width, 3 if level else 4, 2))
            planes = convolve(planes, Convolution(f"encode{level}", width, width))
            levels.append(planes)
        for level in reversed(range(len(self.widths) - 1)):
            width = self.widths[level]
            planes = convolve(planes, Convolution(f"up{level}", self.widths[level + 1], width, 1))
            planes = operations.merge(planes, levels[level])
            planes = convolve(planes, Convolution(f"decode{level}", width, width))
        return planes, convolve(planes, Convolution("head", self.widths[0], 4 * self.outputs, 1))

    def layers(self) -> list[Convolution]:
        return self.apply([], _Listing())[1]


class _Listing:
    def convolve(self, planes: list[Convolution], layer: Convolution) -> list[Convolution]:
        return [*planes, layer]

    def merge(self, coarse: list[Convolution], fine: list[Convolution]) -> list[Convolution]:
        return coarse
