import json
import threading

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import fabc_dask
from fabc_dask import Cluster, FabcError, crossval, evaluate, load_model, open_dataset, train
from fabc_dask.features.patches import ANGLES, FRAMES, PatchSampler, Point, Votes, pack_corners, vessel_angles
from fabc_dask.features.shape import shape_stack
from fabc_dask.features.streaks import streaks
from fabc_dask.networks.perceptron import Examples, learn_perceptron, quantise
from fabc_dask.runtime.executor import DaskExecutor
from fabc_dask.store.dataset import read_image
from fabc_dask.store.models import SHIPPED
from tests.methods.test_model import dice

SMALL = {"fov_diameter": 112, "patch_stages": 1, "filters": 16, "trees": 3, "dense_trees": 6}
CASCADE = {"method": "cascade", "parameters": SMALL | {"samples": 20_000, "views": 12, "epochs": 6}}
TINY = {
    "method": "cascade",
    "parameters": SMALL | {"filters": 4, "epochs": 1, "views": 6, "samples": 3000, "dense_trees": 3},
}


@given(frame=st.integers(0, FRAMES - 1), along=st.floats(-9, 9), across=st.floats(-9, 9))
def test_a_patch_is_the_bilinear_sample_in_its_frame(frame, along, across):
    planes = np.random.default_rng(0).uniform(-3, 3, (2, 40, 50)).astype(np.float32)
    corners = np.empty(planes.shape, np.uint32)
    for plane, packed in zip(planes, corners, strict=True):
        pack_corners(plane, 32, packed)
    sampler = PatchSampler([Point(1, along, across)], corners, 32)
    [[ours]] = sampler.sample(np.array([20 * 50 + 25]), np.array([frame]), np.empty((1, 1), np.float32))
    turned = complex(along * (-1) ** (frame & 1), across * (-1) ** (frame >> 1 & 1))
    turned *= np.exp(1j * np.pi * (frame // 4) / ANGLES)
    expected = ndimage.map_coordinates(planes[1], [[20 + turned.imag], [25 + turned.real]], order=1)
    assert ours == pytest.approx(expected[0], abs=1 / 63)


@pytest.mark.parametrize("step", range(0, ANGLES, 3))
def test_the_frame_lies_along_a_line(step):
    y, x = np.mgrid[-20:21, -20:21]
    angle = step * np.pi / ANGLES
    line = np.exp(-((y * np.cos(angle) - x * np.sin(angle)) ** 2) / 4).astype(np.float32)
    assert vessel_angles(line, np.array([20 * 41 + 20]), 2.5) == [step]


@given(frame=st.integers(0, FRAMES - 1), along=st.floats(-9, 9), value=st.floats(-15, 15))
def test_a_vote_lands_where_the_same_point_is_sampled(frame, along, value):
    points, pixel, frames = [Point(0, along, 1.5)], np.array([20 * 50 + 25]), np.array([frame])
    votes, plane = Votes(points, [2], (40, 50)), np.ones((40, 50), np.float32)
    votes.cast(pixel, frames, np.full((1, 1), value, np.float32))
    votes.settle(plane, plane > 0)
    turned = complex(along * (-1) ** (frame & 1), 1.5 * (-1) ** (frame >> 1 & 1))
    turned = turned * np.exp(1j * np.pi * (frame // 4) / ANGLES) + 25 + 20j
    y, x = np.mgrid[:40, :50]
    say = 2 * np.maximum(1 - abs(y - turned.imag), 0) * np.maximum(1 - abs(x - turned.real), 0)
    np.testing.assert_allclose(plane, (1 + say * value) / (1 + say), atol=0.07)


def test_streaks_follow_their_formula():
    plane = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 6, (170, 80)), 1).astype(np.float32)
    yy, xy, xx = (
        ndimage.gaussian_filter(plane, 1.2, order, truncate=6) for order in [(2, 0), (1, 1), (0, 2)]
    )
    lines = []
    for sin, cos in ((np.sin(angle), np.cos(angle)) for angle in np.arange(12) * np.pi / 12):
        ridge = 3 * np.clip(4 * (sin**2 * xx - 2 * sin * cos * xy + cos**2 * yy), -1, 1)
        shifts = np.rint(np.outer(np.arange(-12, 13, 2), [sin, cos])).astype(int)
        lines.append([np.roll(ridge, shift, (0, 1)) for shift in shifts])
    short, long = np.mean(np.array(lines)[:, 3:-3], axis=1), np.mean(lines, axis=1)
    expected = np.array([short.max(axis=0).clip(0), long.max(axis=0).clip(0), long.mean(axis=0)])
    streaks(plane, 24, ours := np.empty((3, *plane.shape), np.float32))
    np.testing.assert_allclose(ours[:, 24:-24, 24:-24], expected[:, 24:-24, 24:-24], atol=0.02)


def test_shape_features_follow_their_formulas():
    tile = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 60, 70)), (0, 1, 1)).astype(
        np.float32
    )
    smooth, dy, dx, yy, xy, xx = (
        ndimage.gaussian_filter(tile[0], 2, order)[12:-12, 12:-12]
        for order in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    )
    gap = np.hypot(xx - yy, 2 * xy)
    expected = [*tile[:, 12:-12, 12:-12], smooth, np.hypot(dx, dy), xx + yy + gap, xx + yy - gap, gap]
    np.testing.assert_allclose(shape_stack(tile, [2], 12), expected, atol=1e-3)


def test_the_network_finds_a_direction_that_no_single_input_shows():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(20_000, 30)).astype(np.float32)
    labels = abs(inputs @ rng.normal(size=30)) > 4
    parts = [Examples(quantise(inputs[i::2]), labels[i::2, None].astype(np.float16)) for i in range(2)]
    features = np.empty((9, len(inputs)), np.float32)
    learn_perceptron(parts, 8, 20, 0).respond(inputs, features)
    assert np.mean((features[0] > 0) == labels) > 0.95


def test_it_trains_to_the_same_good_model_on_any_number_of_workers(eyes, client, tmp_path):
    model = train(eyes, out=tmp_path / "model.json", **CASCADE)
    assert evaluate(eyes, model=tmp_path / "model.json").means["dice"] > 0.8
    assert train(eyes, cluster=Cluster(workers=1), **CASCADE).digest == model.digest


@pytest.fixture(scope="module")
def two_folds(eyes, client, tmp_path_factory):
    """Neither fold may learn a stage until the other has come that far."""
    meeting, drive = threading.Barrier(2, timeout=60), DaskExecutor.drive
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DaskExecutor, "drive", lambda *args: (meeting.wait(), drive(*args))[1])
        return crossval(eyes, folds=2, out=tmp_path_factory.mktemp("folds"), **TINY)


def test_folds_run_side_by_side_and_equal_training_on_their_images(eyes, two_folds):
    others = open_dataset(eyes).isel(image=(two_folds.images["fold"] != 1).to_numpy())
    assert train(others, split="all", **TINY).digest == two_folds.models[1].digest


def test_a_folds_model_ignores_its_held_out_labels(eyes, two_folds):
    dataset, before = open_dataset(eyes).load(), two_folds
    dataset["label"].values[(before.images["fold"] == 0).to_numpy(), 0, 40:70] ^= True
    after = crossval(dataset, folds=2, **TINY)
    assert after.models[0].digest == before.models[0].digest
    assert after.models[1].digest != before.models[1].digest


def test_a_tree_that_points_past_the_features_is_refused(tmp_path):
    content = json.loads((SHIPPED / "cascade.json").read_text())
    content["learned"]["stages"][1]["features"][0][0] = 5000
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(FabcError, match="damaged"):
        load_model(tmp_path / "bad.json")


def test_the_shipped_model_is_small_and_trained_on_the_three_training_splits():
    model = load_model("cascade")
    assert model.method == "cascade"
    assert (SHIPPED / "cascade.json").stat().st_size < 5e6
    stores = [image.name.partition(":")[0] for image in model.training_images]
    assert {store: stores.count(store) for store in stores} == {
        "drive.zarr": 20,
        "chase.zarr": 8,
        "hrf.zarr": 15,
    }


def test_the_shipped_cascade_is_accurate_on_drive(drive, client):
    evaluation = evaluate(drive, model="cascade")
    assert len(evaluation.left_out["trained_on"]) == 20
    assert evaluation.pooled["dice"] >= 0.82


def gamma(power):
    return lambda photograph: np.rint(255 * (photograph / 255) ** power).astype(np.uint8)


CHANGES = {
    "gamma 0.7": gamma(0.7),
    "gamma 1.4": gamma(1.4),
    "JPEG": lambda photograph: cv2.imdecode(cv2.imencode(".jpg", photograph[..., ::-1], [1, 60])[1], 1)[
        ..., ::-1
    ],
    "red-free": lambda photograph: photograph[..., 1],
    "grey": lambda photograph: cv2.cvtColor(photograph, cv2.COLOR_RGB2GRAY),
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_form_of_a_photograph_costs_little(drive, change):
    losses = []
    for name in ("01_test", "08_test", "15_test"):
        photograph, _, (label, _) = read_image(open_dataset(drive).sel(image=name))
        before, after = (
            fabc_dask.segment(form, model="cascade")["mask"].values
            for form in (photograph, CHANGES[change](photograph))
        )
        losses.append(dice(before, label) - dice(after, label))
    assert np.mean(losses) <= 0.02


def test_the_probability_is_calibrated(drive):
    images = [read_image(open_dataset(drive).sel(image=f"{number:02d}_test")) for number in range(1, 21, 4)]
    probability = np.concatenate(
        [load_model("cascade").segment(photo, fov).probability()[fov] for photo, fov, _ in images]
    )
    truth, tenth = (
        np.concatenate([labels[0][fov] for _, fov, labels in images]),
        (probability * 9.999).astype(int),
    )
    assert abs(np.bincount(tenth, probability - truth)).sum() / len(truth) < 0.02
