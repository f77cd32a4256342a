"""A U-Net in PyTorch, the loop that trains it, and its weights as bytes."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from fabc_dask.networks.layout import HIDDEN_STEP, ZERO, Convolution, Layout
from fabc_dask.networks.unet import layer_arrays

log = logging.getLogger(__name__)

CEILING = 255 * HIDDEN_STEP
REPORT_EVERY = 250

# Each array has the examples along its first axis. The first array is the input: (N, H, W, planes) bytes.
Batch = tuple[np.ndarray, ...]


class Schedule(BaseModel):
    """The settings that every U-Net's recipe has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    widths: tuple[int, ...]
    steps: int = Field(gt=0)
    batch: int = Field(gt=0)
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    seed: int = 0


class Trainable(nn.Module):
    def __init__(self, layout: Layout, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.layout = layout
        # Kernels are matrices, one row an output, because Muon takes nothing else.
        self.kernels, self.norms = nn.ParameterDict(), nn.ModuleDict()
        for layer in layout.layers():
            taps = layer.size**2 * layer.inputs
            self.kernels[layer.name] = nn.Parameter(torch.randn(layer.outputs, taps) / taps**0.5)
            if layer.name != "head":
                self.norms[layer.name] = nn.BatchNorm2d(layer.outputs, momentum=0.02)
        self.bias = nn.Parameter(torch.zeros(4 * layout.outputs))

    def kernel(self, layer: Convolution) -> Tensor:
        return self.kernels[layer.name].view(layer.outputs, layer.size, layer.size, -1).permute(0, 3, 1, 2)

    def convolve(self, planes: Tensor, layer: Convolution) -> Tensor:
        planes = functional.conv2d(planes, self.kernel(layer).bfloat16(), None, layer.stride, layer.padding)
        if layer.name == "head":
            return planes
        return functional.hardtanh(self.norms[layer.name](planes), 0, CEILING)

    def merge(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return functional.hardtanh(functional.interpolate(coarse, scale_factor=2) + fine, -1, CEILING)

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, output, 4, H / 2, W / 2) log-odds of (N, H, W, planes) bytes."""
        planes = ((inputs.bfloat16() - ZERO) * HIDDEN_STEP).permute(0, 3, 1, 2)
        head = self.layout.apply(planes, self)[1].float() + self.bias[:, None, None]
        return head.unflatten(1, (-1, 4))

    @torch.no_grad()
    def weights(self) -> dict[str, np.ndarray]:
        """What `networks.unet.UNet` runs: kernels rounded to 7 bits, with the normalisation folded in."""
        arrays: dict[str, np.ndarray] = {}
        for layer in self.layout.layers():
            kernel, bias = self.kernel(layer), self.bias.detach()
            if layer.name != "head":
                norm = self.norms[layer.name]
                assert isinstance(norm, nn.BatchNorm2d)
                assert norm.running_mean is not None
                assert norm.running_var is not None
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                kernel, bias = kernel * gain[:, None, None, None], norm.bias - norm.running_mean * gain
            arrays |= layer_arrays(layer.name, kernel.numpy(), bias.numpy())
        return arrays


def in_quarters(planes: Tensor) -> Tensor:
    """(N, H, W) targets as the head gives them: (N, 4, H / 2, W / 2)."""
    return functional.pixel_unshuffle(planes[:, None], 2)


def fit(
    network: Trainable,
    schedule: Schedule,
    batches: Iterator[Batch],
    loss: Callable[..., Tensor],
    checkpoint: Path,
) -> dict[str, np.ndarray]:
    """Minimise `loss(outputs, *targets)`, and return the weights, which `checkpoint` gets along the way."""
    hidden = [kernel for name, kernel in network.kernels.items() if name != "head"]
    others = [network.kernels["head"], network.bias, *network.norms.parameters()]
    rate = schedule.learning_rate
    optimisers = [
        torch.optim.Muon(hidden, rate, schedule.weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=0.01, fused=True),
    ]
    total = 0.0
    for step, batch in zip(range(1, schedule.steps + 1), batches, strict=False):
        inputs, *targets = map(torch.from_numpy, batch)
        error = loss(network(inputs), *targets)
        error.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(
                step / 50, 1, 1.25 * (1 - step / (schedule.steps + 1))
            )
            optimiser.step()
            optimiser.zero_grad()
        total += error.item()
        if step % REPORT_EVERY == 0:
            log.info("step %d of %d: loss %.4f", step, schedule.steps, total / REPORT_EVERY)
            total = 0
            np.savez(checkpoint, allow_pickle=False, **network.weights())
    return network.weights()


def shuffled(
    examples: Iterator[Batch], batch: int, pool_size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Batches drawn from a pool, so that the crops of one photograph do not come together."""
    pool: list[Batch] = []
    for example in examples:
        pool.append(example)
        if len(pool) >= pool_size + batch:
            drawn = [pool.pop(rng.integers(len(pool))) for _ in range(batch)]
            yield tuple(np.stack(parts) for parts in zip(*drawn, strict=True))
