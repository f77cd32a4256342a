"""A small neural network, whose hidden units make good features for trees.

A tree cuts along one feature at a time, so it cannot weigh a hundred noisy pixels together. This perceptron
has two rectified layers, the second adding to the first. It is fitted under the logistic loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.binning import Floats
from fabc_dask.jit import kernel

# Inputs are kept as 16-bit integers of this many steps to the unit.
STEPS_PER_UNIT = 2048
BATCH, BATCHES_PER_MIX = 512, 64
LEARNING_RATE = 4e-3
WARM_UP_STEPS = 100
WEIGHT_DECAY = 0.15
# Added to the inputs' variances before they are evened out, so that noise is not raised to signal.
WHITENING_FLOOR = 0.3
SIDE_TARGET_WEIGHT = 0.3


class Examples(NamedTuple):
    """(sample, input) values from `quantise`, and (sample, target) shares from 0 to 1.

    The first target is the label. The others, such as the neighbours' labels, give more to learn from.
    """

    inputs: NDArray[np.int16]
    targets: NDArray[np.float16]


def quantise(values: Floats) -> NDArray[np.int16]:
    return np.rint(values * STEPS_PER_UNIT).clip(-(2**15), 2**15 - 1).astype(np.int16)


@dataclass(frozen=True, eq=False)
class Perceptron:
    """(unit, input) `weights`, a (unit, unit) `second` layer, and a (target, unit) `readout`.

    The last column of each is its bias.
    """

    weights: Floats
    second: Floats
    readout: Floats

    def respond(self, inputs: Floats, out: Floats) -> None:
        """Fill (feature, sample) `out` with each target's log-odds, and then the rectified responses."""
        targets = len(self.readout)
        responses = out[targets : targets + len(self.weights)]
        responses[:] = 0
        _add_rectified(self.weights[:, :-1] @ inputs.T, self.weights, responses)
        _add_rectified(self.second[:, :-1] @ responses, self.second, responses)
        np.matmul(self.readout[:, :-1], responses, out=out[:targets])
        out[:targets] += self.readout[:, -1:]


@kernel
def _add_rectified(products: Floats, layer: Floats, out: Floats) -> None:
    for row in range(len(out)):
        bias = layer[row, -1]
        for i in range(out.shape[1]):
            out[row, i] += max(products[row, i] + bias, np.float32(0))


def learn_perceptron(parts: Sequence[Examples], count: int, epochs: float, seed: int) -> Perceptron:
    """Fit layers of `count` units by Adam, in coordinates in which the inputs are uncorrelated."""
    rng = np.random.default_rng(seed)
    inputs, targets = _mix(parts, rng)
    some = inputs / STEPS_PER_UNIT
    variances, axes = np.linalg.eigh(np.cov(some.T, bias=True))
    whitening = ((axes / np.sqrt(variances + WHITENING_FLOOR)) @ axes.T).astype(np.float32)
    mean = some.mean(axis=0).astype(np.float32)

    shapes = ((inputs.shape[1], count), (count, count), (count, targets.shape[1]))
    layers = [rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5) for shape in shapes]
    biases = [np.zeros(shape[1], np.float32) for shape in shapes]
    (weights, second, readout), (bias, second_bias, readout_bias) = layers, biases
    second /= 2
    optimiser = _Adam(layers + biases, [WEIGHT_DECAY] * 3 + [0] * 3)
    importance = np.array([1] + [SIDE_TARGET_WEIGHT] * (targets.shape[1] - 1), np.float32) / BATCH
    steps = max(WARM_UP_STEPS, round(epochs * sum(len(rows) for rows, _ in parts) / BATCH))
    for step in range(steps):
        if step % BATCHES_PER_MIX == 0:
            inputs, targets = _mix(parts, rng)
        batch = np.arange(step % BATCHES_PER_MIX, len(inputs), BATCHES_PER_MIX)
        centred = inputs.take(batch, axis=0) * np.float32(1 / STEPS_PER_UNIT) - mean
        first = np.maximum(centred @ (whitening @ weights) + bias, 0)
        added = np.maximum(first @ second + second_bias, 0)
        responses = first + added
        probabilities = (1 + np.tanh((responses @ readout + readout_bias) / 2)) / 2
        errors = (probabilities - targets.take(batch, axis=0)) * importance
        blame = errors @ readout.T
        second_blame = blame * (added > 0)
        first_blame = (blame + second_blame @ second.T) * (first > 0)
        gradients = [whitening @ (centred.T @ first_blame), first.T @ second_blame, responses.T @ errors]
        gradients += [part.sum(axis=0) for part in (first_blame, second_blame, errors)]
        optimiser.step(gradients, LEARNING_RATE * min(1, (step + 1) / WARM_UP_STEPS) * (1 - step / steps))
    weights[:] = whitening @ weights
    bias -= mean @ weights
    return Perceptron(*(np.ascontiguousarray(np.vstack(pair).T) for pair in zip(layers, biases, strict=True)))


def _mix(parts: Sequence[Examples], rng: np.random.Generator) -> Examples:
    """Random rows of all the parts, enough for some batches. Joining the parts would double the memory."""
    sizes = np.array([len(inputs) for inputs, _ in parts])
    counts = rng.multinomial(BATCH * BATCHES_PER_MIX, sizes / sizes.sum())
    rows = [rng.integers(0, max(size, 1), count) for size, count in zip(sizes, counts, strict=True)]
    fields = zip(*parts, strict=True)
    return Examples(
        *(
            np.concatenate([part.take(at, axis=0) for part, at in zip(field, rows, strict=True)])
            for field in fields
        )
    )


class _Adam:
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019), updating arrays in place."""

    def __init__(self, arrays: list[Floats], decays: list[float]) -> None:
        self._state = [
            (array, decay, np.zeros_like(array), np.zeros_like(array))
            for array, decay in zip(arrays, decays, strict=True)
        ]

    def step(self, gradients: list[Floats], rate: float) -> None:
        for (array, decay, mean, square), gradient in zip(self._state, gradients, strict=True):
            # The tiny terms keep an unused unit's moments from becoming subnormal, which is slow.
            mean += 0.1 * (gradient - mean) + 1e-20
            square += 0.01 * (gradient**2 - square) + 1e-20
            array -= rate * (mean / (np.sqrt(square) + 1e-7) + decay * array)
