"""Fit the cascade's stages one after another, each on fresh variations of the training photographs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fabc_dask.boosting.executor import Handle
from fabc_dask.boosting.logistic import fit_trees
from fabc_dask.boosting.shards import Samples, bin_samples
from fabc_dask.boosting.trees import Trees
from fabc_dask.features.patches import PatchSampler, pack_corners
from fabc_dask.imaging.augment import vary
from fabc_dask.imaging.fov import fov_diameter
from fabc_dask.imaging.scale import Window
from fabc_dask.methods.cascade.scene import (
    LABELS,
    LAST_HALO,
    LAST_PLANES,
    MARGIN,
    PATCH_INPUTS,
    SCALE_INPUT,
    Scene,
    last_features,
)
from fabc_dask.methods.cascade.stages import Stage, candidates, filter_features, run_stages
from fabc_dask.methods.model import Model
from fabc_dask.methods.protocol import Floats, Mask, Method, Training
from fabc_dask.methods.tiles import mirror
from fabc_dask.networks.perceptron import STEPS_PER_UNIT, Examples, Filters, learn_filters, quantise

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

# Takes `count` samples from a scene, given its vessel coverage.
Take = Callable[[Scene, Floats, int, np.random.Generator], tuple[np.ndarray, ...]]


def fit_stages(training: Training, positions: Sequence[int], parameters: CascadeParameters) -> list[Stage]:
    """The stages for the images at `positions`."""
    executor, stages, total = training.executor, list[Stage](), parameters.patch_stages + 2

    def draw(take: Take, share: float) -> list[Handle]:
        views = max(1, round(parameters.views * share / len(positions)))
        count = -(-round(parameters.samples * share) // (views * len(positions)))
        each = partial(_draw_from_views, parameters, tuple(stages), take, views, count)
        return training.each(
            each, positions, (parameters.seed, len(stages)), f"Stage {len(stages) + 1} of {total}: sampling"
        )

    def boost(parts: list[Handle], trees: int, rate: float) -> Trees:
        with training.progress(f"Stage {len(stages) + 1} of {total}: boosting", trees) as advance:
            binned = bin_samples(executor, parts, BINS)
            return fit_trees(
                binned, trees=trees, depth=DEPTH, learning_rate=rate, ridge=RIDGE, on_tree=advance
            )

    parts = [executor.submit(_as_samples, part) for part in draw(_take_first, DENSE_SHARE)]
    stages.append(Stage(boost(parts, parameters.dense_trees, 0.4)))
    for _ in range(parameters.patch_stages):
        parts = draw(partial(_take_patches, len(stages)), 1)
        learning = executor.submit(
            learn_filters, parts, parameters.filters, parameters.epochs, parameters.seed
        )
        with training.progress(f"Stage {len(stages) + 1} of {total}: learning filters", None):
            [filters] = executor.gather([learning])
        parts = [executor.submit(partial(_filtered, filters), part) for part in parts]
        stages.append(Stage(boost(parts, parameters.trees, 0.2), filters))
    parts = [executor.submit(_as_samples, part) for part in draw(_take_last, DENSE_SHARE)]
    stages.append(Stage(boost(parts, parameters.dense_trees, 0.2)))
    return stages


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
        picture, inside, vessels = (
            window.to_working(photograph),
            window.coverage(fov) > 0.5,
            window.coverage(label),
        )
        yield picture if plain else vary(picture, inside, vessels, rng), inside, vessels, pretended


def _choose(pixels: NDArray[np.intp], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    return np.sort(rng.choice(pixels, min(count, len(pixels)), replace=False))


def _take_first(
    scene: Scene, vessels: Floats, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    chosen = np.zeros_like(scene.fov)
    chosen.flat[_choose(np.flatnonzero(scene.fov), count, rng)] = True
    values = np.concatenate([features[:, chosen[strip]].T for strip, features in scene.first_features()])
    return values, vessels[chosen], np.zeros(len(values), np.float32)


def _take_patches(
    stage: int, scene: Scene, vessels: Floats, count: int, rng: np.random.Generator
) -> Examples:
    pixels = _choose(candidates(scene, stage), count, rng)
    frames, targets = scene.frames(pixels), np.empty((len(pixels), len(LABELS)), np.float32)
    corners = np.empty((1, *vessels.shape), np.uint32)
    pack_corners(vessels, LABEL_STEPS, corners[0])
    PatchSampler(LABELS, corners, LABEL_STEPS).sample(pixels, frames, targets)
    examples = Examples(np.empty((len(pixels), PATCH_INPUTS), np.int16), targets.astype(np.float16))
    for part, inputs in scene.patches(pixels, frames, 4096):
        examples.inputs[part] = quantise(inputs)
    examples.inputs[:, SCALE_INPUT] += quantise(SCALE_NOISE * rng.standard_normal(len(pixels), np.float32))
    return examples


def _take_last(scene: Scene, vessels: Floats, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    y, x = np.divmod(_choose(np.flatnonzero(scene.fov), count, rng), scene.fov.shape[1])
    features = last_features(mirror(scene.last_planes(), (LAST_HALO,) * 2, (LAST_HALO,) * 2))[
        :, y - MARGIN, x - MARGIN
    ]
    return features.T, vessels[y, x], features[LAST_PLANES.index("log_odds")]


def _as_samples(taken: tuple[np.ndarray, ...]) -> Samples:
    values, labels, priors = map(np.ascontiguousarray, taken)
    return Samples(values, labels, values[::16].copy(), priors)


def _filtered(filters: Filters, examples: Examples) -> Samples:
    inputs, targets = examples
    features = filter_features(filters, inputs * np.float32(1 / STEPS_PER_UNIT))
    return _as_samples((features.T, targets[:, 0].astype(np.float32), features[0].copy()))


def best_threshold(training: Training, positions: Sequence[int], fitted: Method) -> float:
    """The threshold with the best mean Dice on the unvaried photographs, at their own size."""
    curves = training.each(
        partial(_dice_by_threshold, Model(fitted)), positions, (), "Choosing the threshold"
    )
    return round(float(THRESHOLDS[np.argmax(np.sum(training.executor.gather(curves), axis=0))]), 2)


def _dice_by_threshold(
    model: Model, photograph: NDArray[np.uint8], fov: Mask, label: Mask, _: np.random.Generator
) -> NDArray[np.float64]:
    score = model.segment(photograph, fov).score()
    found, right = (
        len(side) - np.sort(side).searchsorted(THRESHOLDS, "right")
        for side in (score[fov], score[fov & label])
    )
    return 2 * right / np.maximum(found + np.count_nonzero(fov & label), 1)
