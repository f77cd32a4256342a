"""A network too slow to ship, which labels the training photographs for the two that are shipped.

It learns vessels in each set's style, and their types, from the few photographs with observers' labels.
"""

import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fabc_dask.errors import FabcError
from fabc_dask.imaging.relief import FLAT, relief
from fabc_dask.methods.unet.styles import OUTPUTS
from fabc_dask.networks.layout import Layout
from fabc_dask.rebuild.cameras import Cameras, crops, lesion_layers, turned, with_other_rim
from fabc_dask.rebuild.data import Bytes, Labelled, Sets, labelled
from fabc_dask.rebuild.fitting import Batch, Run, Schedule, Trainable, fit

# Its outputs are the styles, and then these.
ARTERY, CROSSING = len(OUTPUTS), len(OUTPUTS) + 1
# HRF's third class also holds vessels of unknown type, so it cannot teach crossings.
WITH_CROSSINGS = ("drive", "gave")


class Recipe(Schedule):
    """Also the recipe of each network that it teaches."""

    crop: int
    crops_per_photograph: int
    drawn_lesions: int
    # For each set, its share of the examples, and the diameters at which it is shown.
    shares: dict[str, float]
    diameters: dict[str, tuple[int, ...]]

    def choose(self, eyes: Mapping[str, list[Labelled]], rng: np.random.Generator) -> tuple[str, Labelled]:
        name = str(rng.choice(list(self.shares), p=list(self.shares.values())))
        return name, eyes[name][rng.integers(len(eyes[name]))]

    def eyes(self, sets: Sets, run: Run) -> dict[str, list[Labelled]]:
        """A labelled photograph at each of its set's diameters, and any other at one of them."""

        def sized(entry: tuple[str, int, Path]) -> list[Labelled]:
            name, position, path = entry
            diameters = self.diameters[name]
            if name in OUTPUTS:
                return sets.with_types(name, path).at_each(diameters)
            return labelled(path).at_each([diameters[position % len(diameters)]])

        entries = [(name, *each) for name in self.shares for each in enumerate(sets.paths(name))]
        eyes: dict[str, list[Labelled]] = {name: [] for name in self.shares}
        for (name, *_), copies in zip(entries, run.map(sized, entries), strict=True):
            eyes[name] += copies
        return eyes


class Teacher(nn.Module):
    """Two U-Nets. The second corrects the first, which carries a type further along a vessel."""

    def __init__(self, widths: tuple[int, ...], seed: int = 0) -> None:
        super().__init__()
        self.first = Trainable(Layout(4, widths, CROSSING + 1), seed)
        self.second = Trainable(Layout(8, widths, CROSSING + 1), seed + 1)
        self._in_use = threading.Lock()

    @classmethod
    def load(cls, run: Run) -> "Teacher":
        if not (path := run.folder / "teacher.npz").is_file():
            raise FabcError(f"{path} is missing: run the teacher's recipe into that folder first")
        with np.load(path) as arrays:
            state = {name: torch.from_numpy(array) for name, array in arrays.items()}
        teacher = cls(tuple(state.pop("widths").tolist()))
        teacher.load_state_dict(state)
        return teacher.to(run.device).eval()

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        first = self.first(inputs)
        seen = (FLAT + 64 * _as_labels(first.detach())).to(torch.uint8)
        return first, first.detach() + self.second(torch.cat([inputs, seen], dim=-1))

    @torch.no_grad()
    def label(self, eye: Labelled) -> tuple[Bytes, Bytes]:
        """Two (H, W, 4) sets of labels, from four mirror images: each style's, and as `Sets.with_types`."""
        height, width = eye.fov.shape
        # Few shapes, since a GPU plans its kernels for each.
        margins = ((0, -height % 128), (0, -width % 128), (0, 0))
        padded = np.pad(relief(eye.photograph, eye.fov), margins, constant_values=FLAT)
        flips = ((), (0,), (1,), (0, 1))
        with self._in_use:
            planes = torch.from_numpy(padded).to(self.first.bias.device)
            views = self(torch.stack([planes.flip(axes) for axes in flips]))[1].permute(0, 2, 3, 1)
            mean = torch.stack([view.flip(axes) for view, axes in zip(views, flips, strict=True)]).mean(0)
            styles, types = (
                (255 * chances[:height, :width]).round().to(torch.uint8).contiguous().cpu().numpy()
                for chances in (mean[..., :ARTERY].sigmoid(), _as_labels(mean.permute(2, 0, 1)[None])[0])
            )
        return styles * eye.fov[..., None], types * eye.fov[..., None]


def _as_labels(outputs: Tensor) -> Tensor:
    """(N, H, W, 4) chances of artery, vein, crossing and any vessel."""
    vessel = outputs[:, :ARTERY].mean(1).sigmoid()
    artery, crossing = outputs[:, ARTERY].sigmoid(), outputs[:, CROSSING].sigmoid()
    single = vessel * (1 - crossing)
    return torch.stack([single * artery, single * (1 - artery), vessel * crossing, vessel], dim=-1)


def vessel_loss(scores: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy and soft Dice of (N, style, H, W) planes, with (N, style) weights."""
    chance, weights = scores.sigmoid(), weights / weights.sum()

    def mean(planes: Tensor) -> Tensor:
        return (planes.mean((2, 3)) * weights).sum()

    entropy = mean(functional.binary_cross_entropy_with_logits(scores, truth, reduction="none"))
    overlap = mean(chance * truth)
    return entropy + 0.5 * (1 - 2 * overlap / (mean((chance - truth).square()) + 2 * overlap + 1e-6))


def type_loss(scores: Tensor, labels: Tensor, has_crossings: Tensor) -> Tensor:
    """Cross-entropy of artery against vein, and of crossing against either, on the vessels alone."""
    artery, vein, crossing, vessel = labels.permute(3, 0, 1, 2).contiguous() / 255
    is_artery, is_crossing = scores.unbind(1)
    types = (artery + vein) * functional.softplus(is_artery) - artery * is_artery
    crossings = (artery + vein + crossing) * functional.softplus(is_crossing) - crossing * is_crossing
    return (types.sum() + 0.5 * (crossings.sum((1, 2)) * has_crossings).sum()) / (vessel.sum() + 1)


def loss(passes: tuple[Tensor, Tensor], labels: Tensor, style: Tensor, has_crossings: Tensor) -> Tensor:
    truth, own = labels[:, None, ..., 3] / 255, style[:, None, None, None].expand(-1, 1, *labels.shape[1:3])
    first, second = (
        vessel_loss(outputs.gather(1, own), truth, torch.ones_like(style)[:, None])
        + 0.4 * type_loss(outputs[:, ARTERY:], labels, has_crossings)
        for outputs in passes
    )
    return first + second


def train(recipe: Recipe, sets: Sets, run: Run) -> dict[str, np.ndarray]:
    eyes, lesions = recipe.eyes(sets, run), lesion_layers(sets, recipe.drawn_lesions, run.map)

    def draw(rng: np.random.Generator) -> Batch:
        name, eye = recipe.choose(eyes, rng)
        eye = with_other_rim(turned(eye, rng, any_angle=0.7), rng)
        planes = relief(Cameras(rng, lesions).vary(eye.photograph, grey=0.15, harsh=0.8), eye.fov)
        count = recipe.crops_per_photograph
        style, has_crossings = np.full(count, OUTPUTS.index(name)), np.full(count, name in WITH_CROSSINGS)
        return *crops(planes, eye, recipe.crop, count, rng), style, has_crossings

    teacher = Teacher(recipe.widths, recipe.seed)
    fit(teacher, recipe, draw, loss, run)
    state = {name: value.cpu().numpy() for name, value in teacher.state_dict().items()}
    halved = {name: array.astype(np.float16) for name, array in state.items() if array.ndim == 2}
    return state | halved | {"widths": np.array(recipe.widths)}
