"""Fit the cascade's stages one after another, each on fresh variations of the training photographs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.executor import Executor, Handle
from fabc_dask.boosting.logistic import fit_trees
from fabc_dask.boosting.shards import Samples, bin_samples
from fabc_dask.features.patches import PatchSampler, pack_corners
from fabc_dask.imaging.augment import vary
from fabc_dask.imaging.fov import fov_diameter
from fabc_dask.imaging.scale import Scaled, Window
from fabc_dask.methods.cascade.planes import (
    LABELS,
    LAST_HALO,
    LAST_PLANES,
    MARGIN,
    PATCH_INPUTS,
    SCALE_INPUT,
    FeaturePlanes,
    last_features,
)
from fabc_dask.methods.cascade.stages import RAW_INPUTS, Stage, candidates, network_features, run_stages
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Floats, Mask, Method, Training
from fabc_dask.methods.tiles import mirror
from fabc_dask.networks.perceptron import STEPS_PER_UNIT, Examples, Perceptron, learn_perceptron, quantise

if TYPE_CHECKING:
    from fabc_dask.methods.cascade.method import CascadeParameters

BINS, DEPTH, RIDGE = 64, 6, 20.0
# Variations are this much larger or smaller than the working scale, as a logarithm.
SCALE_SPREAD = 0.22
POSING_SHARE, POSED_DIAMETERS = 0.2, (800, 2400)
# The first and the last stage have fewer features, and so need fewer samples.
DENSE_SHARE = 0.5
LABEL_STEPS = 127
THRESHOLDS = np.linspace(-2, 1, 61, dtype=np.float32)
# Without this much noise, the exact scale would tell the trees which training photograph they are in.
SCALE_NOISE = 0.4

# Takes `count` samples from the planes, given their vessel coverage.
Take = Callable[[FeaturePlanes, Floats, int, np.random.Generator], tuple[np.ndarray, ...]]


def fit_stages(fold: Training, parameters: CascadeParameters) -> list[Stage]:
    stages, last, images = list[Stage](), parameters.patch_stages + 1, len(fold.positions)
    # A patch stage's examples, and their features as floats and twice as bins, may all be on one worker.
    features = len(LABELS) + parameters.filters + RAW_INPUTS
    fold.executor.expect(alone=parameters.samples * (2 * (PATCH_INPUTS + len(LABELS)) + 7 * features))
    for number in range(last + 1):
        title = f"Stage {number + 1} of {last + 1}"
        take: Take = {0: _take_first, last: _take_last}.get(number) or partial(_take_patches, number)
        share = 1 if 0 < number < last else DENSE_SHARE
        views = max(1, round(parameters.views * share / images))
        count = -(-round(parameters.samples * share) // (views * images))
        draw = partial(_draw_from_views, parameters, tuple(stages), take, views, count)
        parts = fold.each(draw, (parameters.seed, number), f"{title}: sampling")
        with fold.progress(f"{title}: learning", None):
            stages.append(fold.executor.drive(partial(_fit_stage, parameters, number), parts))
        del parts
    return stages


def _fit_stage(
    parameters: CascadeParameters, number: int, executor: Executor, parts: Sequence[Handle]
) -> Stage:
    network, trees, convert = None, parameters.dense_trees, cast(Any, _as_samples)
    if 0 < number <= parameters.patch_stages:
        settings = (parameters.filters, parameters.epochs, parameters.seed)
        [network] = executor.gather([executor.submit(learn_perceptron, list(parts), *settings)])
        trees, convert = parameters.trees, partial(_through_network, network)
    binned = bin_samples(executor, [executor.submit(convert, part) for part in parts], BINS)
    rate = 0.2 if number else 0.4
    return Stage(fit_trees(binned, trees=trees, depth=DEPTH, learning_rate=rate, ridge=RIDGE), network)


def _draw_from_views(
    parameters: CascadeParameters,
    stages: Sequence[Stage],
    take: Take,
    views: int,
    count: int,
    photograph: NDArray[np.uint8],
    fov: Mask,
    label: Mask,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    taken = [
        take(run_stages(stages, picture, inside, diameter), np.pad(vessels, MARGIN), count, rng)
        for picture, inside, vessels, diameter in _views(parameters, views, photograph, fov, label, rng)
    ]
    return tuple(np.concatenate(field) for field in zip(*taken, strict=True))


def _views(
    parameters: CascadeParameters,
    views: int,
    photograph: NDArray[np.uint8],
    fov: Mask,
    label: Mask,
    rng: np.random.Generator,
) -> Iterator[tuple[NDArray[np.uint8], Mask, Floats, float]]:
    """Pictures with their fields of view, vessel coverage and own diameters. Some are left unvaried."""
    diameter, lot = fov_diameter(fov), rng.random()
    for view in range(views):
        plain = (view + lot) / views >= parameters.varied_share
        zoom = 1 if plain else np.exp(rng.uniform(-SCALE_SPREAD, SCALE_SPREAD))
        # Now and then it poses as the picture of a camera with more pixels, or fewer.
        posing = not plain and rng.random() < POSING_SHARE
        pretended = np.exp(rng.uniform(*np.log(POSED_DIAMETERS))) if posing else diameter
        window = Window.around(fov, diameter, parameters.working_diameter(pretended) * zoom)
        picture, inside, *_ = Scaled.of(photograph, fov, window, diameter)
        vessels = window.coverage(label)
        yield picture if plain else vary(picture, inside, vessels, rng), inside, vessels, pretended


def _choose(pixels: NDArray[np.intp], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.sort(rng.choice(pixels, min(count, len(pixels)), replace=False))


def _take_first(
    planes: FeaturePlanes, vessels: Floats, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    chosen = np.zeros_like(planes.fov)
    chosen.flat[_choose(np.flatnonzero(planes.fov), count, rng)] = True
    values = np.concatenate([features[:, chosen[strip]].T for strip, features in planes.first_features()])
    return values, vessels[chosen], np.zeros(len(values), np.float32)


def _take_patches(
    stage: int, planes: FeaturePlanes, vessels: Floats, count: int, rng: np.random.Generator
) -> Examples:
    pixels = _choose(candidates(planes, stage), count, rng)
    frames, targets = planes.frames(pixels), np.empty((len(pixels), len(LABELS)), np.float32)
    corners = np.empty((1, *vessels.shape), np.uint32)
    pack_corners(vessels, LABEL_STEPS, corners[0])
    PatchSampler(LABELS, corners, LABEL_STEPS).sample(pixels, frames, targets)
    examples = Examples(np.empty((len(pixels), PATCH_INPUTS), np.int16), targets.astype(np.float16))
    for part, inputs in planes.patches(pixels, frames, 4096):
        examples.inputs[part] = quantise(inputs)
    examples.inputs[:, SCALE_INPUT] += quantise(SCALE_NOISE * rng.standard_normal(len(pixels), np.float32))
    return examples


def _take_last(
    planes: FeaturePlanes, vessels: Floats, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    y, x = np.divmod(_choose(np.flatnonzero(planes.fov), count, rng), planes.fov.shape[1])
    features = last_features(mirror(planes.last_planes(), (LAST_HALO,) * 2, (LAST_HALO,) * 2))[
        :, y - MARGIN, x - MARGIN
    ]
    return features.T, vessels[y, x], features[LAST_PLANES.index("log_odds")]


def _as_samples(taken: tuple[np.ndarray, ...]) -> Samples:
    values, labels, priors = map(np.ascontiguousarray, taken)
    return Samples(values, labels, values[::16].copy(), priors)


def _through_network(network: Perceptron, examples: Examples) -> Samples:
    inputs, targets = examples
    features = network_features(network, inputs * np.float32(1 / STEPS_PER_UNIT))
    return _as_samples((features.T, targets[:, 0].astype(np.float32), features[0].copy()))


def best_threshold(fold: Training, fitted: Method) -> float:
    """The threshold with the best mean Dice on the unvaried photographs, at their own size."""
    curves = fold.each(partial(_dice_by_threshold, Model(fitted)), (), "Choosing the threshold")
    return round(float(THRESHOLDS[np.argmax(np.sum(fold.executor.gather(curves), axis=0))]), 2)


def _dice_by_threshold(
    model: Model, photograph: NDArray[np.uint8], fov: Mask, label: Mask, _: np.random.Generator
) -> NDArray[np.float64]:
    score = model.segment(photograph, fov).score()
    found, right = (
        len(side) - np.sort(side).searchsorted(THRESHOLDS, "right")
        for side in (score[fov], score[fov & label])
    )
    return 2 * right / np.maximum(found + np.count_nonzero(fov & label), 1)
