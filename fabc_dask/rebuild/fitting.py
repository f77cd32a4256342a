"""A U-Net in PyTorch, the loop that trains it, and its weights as bytes."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from fabc_dask.errors import FabcError
from fabc_dask.networks.layout import HIDDEN_STEP, ZERO, Convolution, Layout
from fabc_dask.networks.unet import PARTS, UNet, layer_arrays

log = logging.getLogger(__name__)

CEILING = 255 * HIDDEN_STEP
REPORT_EVERY = 250
RESUMED_LENGTH = 1.2

# Each array has the examples along its first axis. The first array is the input: (N, H, W, planes) bytes.
Batch = tuple[np.ndarray, ...]
# Makes a few examples from one photograph. Many threads call it, each with a generator of its own.
Draw = Callable[[np.random.Generator], Batch]


class Schedule(BaseModel):
    """The settings that every U-Net's recipe has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    widths: tuple[int, ...]
    steps: int = Field(gt=0)
    batch: int = Field(gt=0)
    # Batches are drawn from this many of the latest examples, so one photograph's crops come apart.
    pool: int = Field(2048, gt=0)
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    seed: int = 0


class Run(NamedTuple):
    """Where a recipe runs. `folder` holds the teacher. Training hurries so as to end within `seconds`."""

    folder: Path
    threads: int = 1
    device: str = "cpu"
    seconds: float = math.inf
    # A shipped network's weights, to go on from.
    resume: Mapping[str, np.ndarray] | None = None

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(self.threads) as threads:
            return list(threads.map(function, items))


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
                self.norms[layer.name] = nn.BatchNorm2d(layer.outputs, momentum=0.01)
        self.bias = nn.Parameter(torch.zeros(4 * layout.outputs))

    def kernel(self, layer: Convolution) -> Tensor:
        return self.kernels[layer.name].view(layer.outputs, layer.size, layer.size, -1).permute(0, 3, 1, 2)

    def convolve(self, planes: Tensor, layer: Convolution) -> Tensor:
        kernel = self.kernel(layer).to(planes.dtype)
        planes = functional.conv2d(planes, kernel, None, layer.stride, layer.padding)
        if layer.name == "head":
            return planes
        return functional.hardtanh(self.norms[layer.name](planes), 0, CEILING)

    def merge(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return functional.hardtanh(functional.interpolate(coarse, scale_factor=2) + fine, -1, CEILING)

    def forward(self, inputs: Tensor) -> Tensor:
        """(N, output, H, W) log-odds of (N, H, W, planes) bytes."""
        planes = (inputs.to(torch.bfloat16 if inputs.is_cuda else torch.float32) - ZERO) * HIDDEN_STEP
        head = self.layout.apply(planes.permute(0, 3, 1, 2), self)[1]
        return functional.pixel_shuffle(head.contiguous() + self.bias[:, None, None], 2)

    @torch.no_grad()
    def resume(self, weights: Mapping[str, np.ndarray], inputs: Tensor) -> None:
        """Take up what `weights()` gave. The normalisations are unfolded by what they see of `inputs`."""
        if (layout := UNet(weights).layout) != self.layout:
            raise FabcError(f"the weights to resume have the widths {layout.widths}, not the recipe's")
        biases = {}
        for layer in self.layout.layers():
            kernel, step, bias = (torch.tensor(weights[f"{layer.name}.{part}"]) for part in PARTS)
            self.kernel(layer).copy_(kernel * step[:, None, None, None])
            biases[layer.name] = bias.to(inputs.device)
        self.bias.copy_(biases.pop("head"))

        def unfold(name: str, norm: Any, seen: tuple[Tensor]) -> None:
            variance, mean = torch.var_mean(seen[0].float(), (0, 2, 3))
            norm.weight.copy_((variance + norm.eps).sqrt())
            norm.bias.copy_(mean + biases[name])

        hooks = [self.norms[name].register_forward_pre_hook(partial(unfold, name)) for name in biases]
        self.train()(inputs)
        for hook, name in zip(hooks, biases, strict=True):
            hook.remove()
            # A normalised kernel's length sets only how fast it learns.
            self.kernels[name].copy_(RESUMED_LENGTH * functional.normalize(self.kernels[name]))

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
            arrays |= layer_arrays(layer.name, kernel.cpu().numpy(), bias.cpu().numpy())
        return arrays


class Muon:
    """Momentum made orthogonal (Jordan et al. 2024), at the size of an AdamW step.

    PyTorch's own takes the matrices one by one, and a CUDA graph cannot change its rate. Here they are
    padded with zeros to one shape, which the iteration keeps as zeros.
    """

    def __init__(self, matrices: list[nn.Parameter], rate: Tensor, weight_decay: float) -> None:
        self.matrices, self.rate, self.weight_decay = matrices, rate, weight_decay
        rows, columns = (max(matrix.shape[axis] for matrix in matrices) for axis in (0, 1))
        self.gradients, self.momentum = torch.zeros(2, len(matrices), rows, columns, device=rate.device)
        sizes = [0.2 * max(matrix.shape) ** 0.5 for matrix in matrices]
        self.sizes = torch.tensor(sizes, device=rate.device)[:, None, None]

    @torch.no_grad()
    def step(self) -> None:
        for matrix, padded in zip(self.matrices, self.gradients, strict=True):
            assert matrix.grad is not None
            padded[: matrix.shape[0], : matrix.shape[1]] = matrix.grad
        update = self.gradients.lerp(self.momentum.lerp_(self.gradients, 0.1), 0.9)
        update /= torch.linalg.matrix_norm(update, keepdim=True) + 1e-12
        update = update.bfloat16() if update.is_cuda else update
        for _ in range(5):
            gram = update @ update.mT
            update = update.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
        decay = 1 - self.rate * self.weight_decay
        for matrix, padded in zip(self.matrices, update * (self.sizes * self.rate), strict=True):
            matrix.mul_(decay).sub_(padded[: matrix.shape[0], : matrix.shape[1]])


class Pool:
    """The latest examples, on the device. A GPU outruns the threads that draw them, so it sees some twice."""

    def __init__(self, draw: Draw, schedule: Schedule, threads: ThreadPoolExecutor, run: Run) -> None:
        rng = np.random.default_rng(schedule.seed)
        self._order = lambda: threads.submit(draw, rng.spawn(1)[0])
        self._ordered = deque(self._order() for _ in range(4 * run.threads))
        self._schedule, self.count = schedule, 0
        self._arrays = [
            torch.from_numpy(array).to(run.device).new_empty(schedule.pool, *array.shape[1:])
            for array in self._ordered[0].result()
        ]
        self._chosen = torch.zeros(schedule.batch, dtype=torch.long, device=run.device)

    def advance(self) -> None:
        """Take in up to a batch of new examples, and choose the next batch."""
        batch, size = self._schedule.batch, self._schedule.pool
        waits = not self._chosen.is_cuda or not self.count
        fresh: list[Batch] = []
        while sum(len(each[0]) for each in fresh) < batch and (waits or self._ordered[0].done()):
            fresh.append(self._ordered.popleft().result())
            self._ordered.append(self._order())
        if fresh:
            arrays = [torch.from_numpy(np.concatenate(parts)) for parts in zip(*fresh, strict=True)]
            slots = (torch.arange(len(arrays[0]), device=self._chosen.device) + self.count) % size
            for kept, array in zip(self._arrays, arrays, strict=True):
                kept[slots] = array.to(kept.device)
            self.count += len(slots)
        self._chosen.random_(min(self.count, size))

    def inputs(self) -> Tensor:
        return self._arrays[0][: self.count]

    def batch(self) -> list[Tensor]:
        return [array[self._chosen] for array in self._arrays]


def fit(network: nn.Module, schedule: Schedule, draw: Draw, loss: Callable[..., Tensor], run: Run) -> None:
    """Minimise `loss(outputs, *targets)`."""
    network.to(run.device).train()
    rate, total = torch.zeros((), device=run.device), torch.zeros((), device=run.device)
    hidden = {
        name: each for name, each in network.named_parameters() if each.ndim == 2 and "head" not in name
    }
    others = [each for name, each in network.named_parameters() if name not in hidden]
    # Padding saves a GPU its launches, but would cost a processor more than the network does.
    groups = [list(hidden.values())] if rate.is_cuda else [[matrix] for matrix in hidden.values()]
    muons = [Muon(group, rate, schedule.weight_decay) for group in groups]
    adam = torch.optim.AdamW(others, rate, weight_decay=0.01, fused=True, capturable=rate.is_cuda)

    def learn() -> None:
        network.zero_grad()
        inputs, *targets = pool.batch()
        error = loss(network(inputs), *targets)
        error.backward()
        for muon in muons:
            muon.step()
        adam.step()
        total.add_(error.detach())

    with ThreadPoolExecutor(run.threads) as threads:
        pool, start = Pool(draw, schedule, threads, run), time.monotonic()
        pool.advance()
        if run.resume and isinstance(network, Trainable):
            for _ in range(8):
                pool.advance()
            network.resume(run.resume, pool.inputs())
        replay = _recorded(learn) if rate.is_cuda else learn
        for step in range(1, schedule.steps + 1):
            if (done := max((step - 1) / schedule.steps, (time.monotonic() - start) / run.seconds)) >= 1:
                break
            rate.fill_(schedule.learning_rate * min(step / 50, 1, 1.25 * (1 - done)))
            replay()
            pool.advance()
            # Reading the loss also keeps this loop from running ahead of a GPU.
            if not math.isfinite(total.item()):
                raise FloatingPointError(f"the loss is not finite at step {step}")
            if step % REPORT_EVERY == 0:
                log.info("step %d, %d examples: loss %.4f", step, pool.count, total.item() / REPORT_EVERY)
                total.zero_()
    log.info("trained for %d steps", step)


def _recorded(work: Callable[[], None]) -> Callable[[], None]:
    """`work` as one CUDA graph: launching a small network's kernels takes longer than running them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        for _ in range(3):  # The optimisers make their state, and cuDNN chooses its kernels.
            work()
        with torch.cuda.graph(graph, stream=stream):
            work()
    torch.cuda.synchronize()
    return graph.replay
