"""The loop that trains a U-Net, on processors or on a GPU."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from fabc_dask.rebuild.trainable import Trainable

log = logging.getLogger(__name__)

REPORT_EVERY = 1000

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
    """How a recipe runs. Training hurries so as to end within `seconds`."""

    threads: int = 1
    seconds: float = math.inf
    # A network's weights, to go on from.
    resume: Mapping[str, np.ndarray] | None = None
    # Where a teacher's weights are.
    folder: Path = Path()
    device: str = "cpu"

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(self.threads) as threads:
            return list(threads.map(function, items))


class Muon:
    """Momentum made orthogonal (Jordan et al. 2024), at the size of an AdamW step.

    PyTorch's own iterates in bfloat16, which most processors can only emulate, and a CUDA graph cannot
    change its rate.
    """

    def __init__(self, matrices: list[nn.Parameter], rate: Tensor, weight_decay: float) -> None:
        self.rate, self.weight_decay = rate, weight_decay
        self.momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}

    @torch.no_grad()
    def step(self) -> None:
        decay = 1 - self.rate * self.weight_decay
        for matrix, momentum in self.momenta.items():
            assert matrix.grad is not None
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9)
            update /= update.norm() + 1e-12
            update = update.bfloat16() if update.is_cuda else update
            for _ in range(5):
                gram = update @ update.T
                update = update.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
            matrix.mul_(decay).addcmul_(update.float(), self.rate, value=-0.2 * max(matrix.shape) ** 0.5)


class Pool:
    """The latest examples, which threads draw while the network learns. A GPU outruns them, and repeats."""

    def __init__(self, draw: Draw, schedule: Schedule, threads: ThreadPoolExecutor, run: Run) -> None:
        rng = np.random.default_rng(schedule.seed)
        self._order = lambda: threads.submit(draw, rng.spawn(1)[0])
        self._ordered = deque(self._order() for _ in range(max(4 * run.threads, schedule.batch)))
        self._size, self.count = schedule.pool, 0
        self._arrays = [
            torch.from_numpy(array).to(run.device).new_empty(schedule.pool, *array.shape[1:])
            for array in self._ordered[0].result()
        ]
        self._chosen = torch.zeros(schedule.batch, dtype=torch.long, device=run.device)

    def advance(self) -> None:
        """Take in up to a batch of new examples, and choose the next batch."""
        device, fresh = self._chosen.device, list[Batch]()
        waits = device.type == "cpu" or self.count < self._size // 16
        while sum(len(each[0]) for each in fresh) < len(self._chosen) and (waits or self._ordered[0].done()):
            fresh.append(self._ordered.popleft().result())
            self._ordered.append(self._order())
        if fresh:
            arrays = [
                torch.from_numpy(np.concatenate(parts)).to(device) for parts in zip(*fresh, strict=True)
            ]
            slots = (torch.arange(len(arrays[0]), device=device) + self.count) % self._size
            for kept, array in zip(self._arrays, arrays, strict=True):
                kept[slots] = array
            self.count += len(slots)
        self._chosen.random_(min(self.count, self._size))

    def batch(self) -> list[Tensor]:
        return [array[self._chosen] for array in self._arrays]


def fit(
    network: Trainable,
    schedule: Schedule,
    draw: Draw,
    loss: Callable[..., Tensor],
    run: Run,
    prepare: Callable[[Tensor], Tensor] = lambda inputs: inputs,
) -> None:
    """Minimise `loss(network(prepare(inputs)), *targets)`."""
    network.to(run.device)
    rate, total = torch.zeros((), device=run.device), torch.zeros((), device=run.device)
    hidden = [kernel for name, kernel in network.kernels.items() if name != "head"]
    others = [network.kernels["head"], network.bias, *network.norms.parameters()]
    muon = Muon(hidden, rate, schedule.weight_decay)
    adam = torch.optim.AdamW(others, rate, weight_decay=0.01, fused=True, capturable=rate.is_cuda)

    def learn() -> None:
        network.zero_grad()
        inputs, *targets = pool.batch()
        inputs = prepare(inputs)
        error = loss(network.train()(inputs), *targets)
        error.backward()
        muon.step()
        adam.step()
        total.add_(error.detach())

    with ThreadPoolExecutor(run.threads) as threads:
        pool, start = Pool(draw, schedule, threads, run), time.monotonic()
        pool.advance()
        if run.resume:
            network.load(run.resume).unfold(prepare(pool.batch()[0]))
        replay = _recorded(learn) if rate.is_cuda else learn
        for step in range(1, schedule.steps + 1):
            if (done := max((step - 1) / schedule.steps, (time.monotonic() - start) / run.seconds)) >= 1:
                break
            rate.fill_(schedule.learning_rate * min(step / 50, 1, 1.25 * (1 - done)))
            replay()
            pool.advance()
            # Reading the loss also keeps this loop from running ahead of a GPU.
            if step % 10 == 0 and not math.isfinite(total.item()):
                raise FloatingPointError(f"the loss is not finite at step {step}")
            if step % REPORT_EVERY == 0:
                log.info("step %d, %d examples: loss %.4f", step, pool.count, total.item() / REPORT_EVERY)
                total.zero_()
    log.info("trained for %d steps on %d examples", step, pool.count)


def _recorded(work: Callable[[], None]) -> Callable[[], None]:
    """`work` as one CUDA graph: launching a small network's kernels takes longer than running them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):  # The optimiser makes its state, and cuDNN plans its kernels.
            work()
        with torch.cuda.graph(graph, stream=stream):
            work()
    torch.cuda.synchronize()
    return graph.replay
