"""The loop that trains a U-Net."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from fabc_dask.rebuild.trainable import Trainable

log = logging.getLogger(__name__)

REPORT_EVERY = 250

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

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(self.threads) as threads:
            return list(threads.map(function, items))


class Muon:
    """Momentum made orthogonal (Jordan et al. 2024), at the size of an AdamW step.

    PyTorch's own iterates in bfloat16, which most processors can only emulate.
    """

    def __init__(self, matrices: list[nn.Parameter], weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrix, momentum in self.momenta.items():
            assert matrix.grad is not None
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9)
            update /= update.norm() + 1e-12
            for _ in range(5):
                gram = update @ update.T
                update = update.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
            matrix.mul_(1 - rate * self.weight_decay).sub_(
                update, alpha=0.2 * max(matrix.shape) ** 0.5 * rate
            )


class Pool:
    """The latest examples. Threads draw the next ones while the network learns."""

    def __init__(self, draw: Draw, schedule: Schedule, threads: ThreadPoolExecutor, run: Run) -> None:
        rng = np.random.default_rng(schedule.seed)
        self._order = lambda: threads.submit(draw, rng.spawn(1)[0])
        self._ordered = deque(self._order() for _ in range(4 * run.threads))
        self._examples: deque[Batch] = deque(maxlen=schedule.pool)
        self._rng = rng.spawn(1)[0]

    def batch(self, size: int) -> list[Tensor]:
        """Take in at least `size` new examples, and choose that many of the latest."""
        fresh: list[Batch] = []
        while len(fresh) < size:
            fresh += zip(*self._ordered.popleft().result(), strict=True)
            self._ordered.append(self._order())
        self._examples += fresh
        chosen = (self._examples[i] for i in self._rng.integers(len(self._examples), size=size))
        return [torch.from_numpy(np.stack(parts)) for parts in zip(*chosen, strict=True)]


def fit(
    network: Trainable,
    schedule: Schedule,
    draw: Draw,
    loss: Callable[..., Tensor],
    run: Run,
    prepare: Callable[[Tensor], Tensor] = lambda inputs: inputs,
) -> None:
    """Minimise `loss(network(prepare(inputs)), *targets)`."""
    hidden = [kernel for name, kernel in network.kernels.items() if name != "head"]
    others = [network.kernels["head"], network.bias, *network.norms.parameters()]
    muon, adam = Muon(hidden, schedule.weight_decay), torch.optim.AdamW(others, weight_decay=0.01, fused=True)
    with ThreadPoolExecutor(run.threads) as threads:
        pool, start, total = Pool(draw, schedule, threads, run), time.monotonic(), 0.0
        if run.resume:
            network.resume(run.resume, pool.batch(8 * schedule.batch)[0])
        for step in range(1, schedule.steps + 1):
            if (done := max((step - 1) / schedule.steps, (time.monotonic() - start) / run.seconds)) >= 1:
                break
            adam.param_groups[0]["lr"] = rate = schedule.learning_rate * min(step / 50, 1, 1.25 * (1 - done))
            network.zero_grad()
            inputs, *targets = pool.batch(schedule.batch)
            inputs = prepare(inputs)
            error = loss(network.train()(inputs), *targets)
            error.backward()
            muon.step(rate)
            adam.step()
            if not math.isfinite(total := total + error.item()):
                raise FloatingPointError(f"the loss is not finite at step {step}")
            if step % REPORT_EVERY == 0:
                log.info("step %d: loss %.4f", step, total / REPORT_EVERY)
                total = 0.0
    log.info("trained for %d steps", step)
