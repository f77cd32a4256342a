"""Stores, studies and models of release 0.1.0 open whole, resume, and give the same masks."""

import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fabc_dask
from fabc_dask.store.dataset import read_image

METHODS = ("cascade", "fabc", "soares", "sofka", "bankhead", "nguyen")
# Another processor rounds a score differently, which moves the odd pixel on a threshold.
STRAY_PIXELS = 3


def read_mask(path):
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0


@pytest.mark.parametrize("method", METHODS)
def test_a_model_file_and_a_shipped_model_give_the_same_masks(released, method):
    for model, photograph, mask in [
        (f"models/{method}.json", "eyes/eye7.png", f"masks/{method}.png"),
        (method, "archive/north/a.jpg", f"masks/shipped-{method}.png"),
    ]:
        expected = read_mask(mask)
        assert expected.sum() > 100 * STRAY_PIXELS
        assert (fabc_dask.segment(photograph, model=model)["mask"] != expected).sum() <= STRAY_PIXELS


def test_results_can_be_drawn_and_exported_as_they_are(released):
    [overlay] = fabc_dask.draw_overlays("results", "archive/south/c.jpg")
    [image] = fabc_dask.export("results", "archive/south/c.jpg", "exported")
    assert cv2.imread(overlay).shape == (300, 320, 3)
    exported = xr.open_zarr(f"{image}/labels/vessels", consolidated=False)["0"]
    assert np.array_equal(exported, read_mask("results/masks/archive/south/c.jpg.png"))


def test_a_store_keeps_its_pixels_and_features_when_it_grows(released):
    features = xr.open_zarr("featured.zarr")["features"].load()
    assert np.isfinite(features).any()
    fabc_dask.ingest("tiny", "featured.zarr")
    fabc_dask.ingest("eyes/eyes.csv", "featured.zarr")
    dataset = fabc_dask.open_dataset("featured.zarr")
    assert dataset["has_features"].values.tolist() == [True] * 2 + [False] * 8
    np.testing.assert_array_equal(dataset["features"][:2, :, :40, :44], features)
    photograph, _, labels = read_image(fabc_dask.open_dataset("eyes.zarr").sel(image="eye7"))
    assert np.array_equal(photograph, cv2.imread("eyes/eye7.png")[..., ::-1])
    assert np.array_equal(labels, [read_mask("eyes/first7.png"), read_mask("eyes/second7.png")])


def test_a_cross_validation_resumes_with_its_folds_and_masks(released, client):
    before, mask = pd.read_csv("folds/scores.csv"), read_mask("folds/masks/eye3.png")
    Path("folds/fabc-job/assessed/3.json").unlink()
    Path("folds/masks/eye3.png").unlink()
    parameters = {"fov_diameter": 112, "samples": 3000, "rounds": 8}
    fabc_dask.crossval("eyes.zarr", method="fabc", folds=2, parameters=parameters, out="folds")
    pd.testing.assert_frame_equal(pd.read_csv("folds/scores.csv"), before, atol=1e-3)
    assert (read_mask("folds/masks/eye3.png") != mask).sum() <= STRAY_PIXELS


def test_a_search_resumes_with_its_points_and_winner(released, client):
    points, winner = pd.read_csv("search/points.csv"), json.loads(Path("search/model.json").read_text())
    grid, parameters = {"share": [0.08, 0.12]}, {"fov_diameter": 112}
    found = fabc_dask.search("eyes.zarr", method="bankhead", grid=grid, parameters=parameters, out="search")
    pd.testing.assert_frame_equal(pd.read_csv("search/points.csv"), points)
    assert found.model.describe()["parameters"] == winner["parameters"]
