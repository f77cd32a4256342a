"""Ways to draw vessels. The training sets disagree on how wide one is, and on which twigs count."""

from typing import Literal, NamedTuple

# The vessel network has one output for each training set.
OUTPUTS = ("drive", "chase", "hrf", "gave")

StyleName = Literal["drive", "chase", "hrf"]


class Style(NamedTuple):
    """The mean log-odds of some `outputs`, plus `offset`, at `zoom` times the usual working scale."""

    outputs: tuple[str, ...]
    offset: float
    zoom: float = 1
    # Whether the photograph's three mirror images are drawn as well, and all four averaged.
    mirrored: bool = True

    @property
    def mixture(self) -> list[float]:
        return [(output in self.outputs) / len(self.outputs) for output in OUTPUTS]


# Each offset gives the best Dice on the training images of the style's sets.
STYLES: dict[StyleName | None, Style] = {
    None: Style(OUTPUTS, 0.125, mirrored=False),
    "drive": Style(("drive",), 0.25, zoom=1.1),
    "chase": Style(("chase",), 0.0625),
    "hrf": Style(("hrf",), 0.1875, zoom=1.8),
}
