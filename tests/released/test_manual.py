"""Programs that follow the manual of release 0.1.0 still run. Only their pictures and models are smaller."""

import inspect
import json
import shlex
from pathlib import Path

import cv2
import pytest
import xarray as xr
from click.testing import CliRunner

import fabc_dask
from fabc_dask.cli import main
from fabc_dask.settings.catalogue import load_command
from fabc_dask.settings.steps import read_config

INTERFACE = json.loads(Path(__file__).with_name("interface.json").read_text())
SMALL = "--set fov_diameter=112 --set samples=3000 --set rounds=3"
COMMANDS = f"""
segment archive/north --out again
status again
overlay again a.jpg b.jpg
export again a.jpg --out for-napari
measure drawn/north --photographs archive/north --out measured-again
ingest tiny mine.zarr
features mine.zarr
train eyes.zarr --method fabc --set 'features=["matched_filter","gabor","intensity"]' {SMALL} --out mine.json
evaluate eyes.zarr --model mine.json --roc roc.png
crossval eyes.zarr --method fabc --folds 2 {SMALL} --out folds-again
segment archive/north --model mine.json --out mine
compare eyes.zarr --model mine.json --out comparison
search eyes.zarr --method bankhead --out tuned --grid 'share=[0.1,0.12]' --grid 'levels=[[2],[2,3]]' \
    --set fov_diameter=112
select eyes.zarr --out selection --steps 1 --folds 2 --set 'features=["gabor","intensity"]' {SMALL}
"""
CONFIG = """
[[step]]
command = "ingest"
source = "photographs"
labels = "labels"
store = "mine.zarr"
timeout = 60

[[step]]
command = "train"
stores = ["drive.zarr", "mine.zarr"]
method = "fabc"
parameters = { rounds = 200 }
out = "model.json"

[[step]]
command = "segment"
inputs = "photographs"
model = "model.json"
out = "results"

[[step]]
command = "search"
store = "mine.zarr"
method = "bankhead"
out = "search"
grid.levels = { subsets_of = { from = 1, to = 5 }, up_to = 2 }
grid.share = { from = 0.08, to = 0.16, step = 0.02 }
grid.min_object = [0, 100, 200]
"""
STEPS = {"segment_files": "segment", "measure_files": "measure", "store_features": "features"}
STEPS |= {"select_features": "select"} | {
    name: name for name in ("ingest", "train", "evaluate", "crossval", "compare", "search")
}


def test_every_option_name_parameter_and_setting_is_still_there():
    for name, options in INTERFACE["options"].items():
        parameters = main.get_command(None, name).params
        assert set(options.split()) <= {
            flag for each in parameters for flag in each.opts + each.secondary_opts
        }
    assert set(INTERFACE["names"].split()) <= set(fabc_dask.__all__)
    for name, parameters in INTERFACE["parameters"].items():
        positional, named = (part.split() for part in parameters.split("*"))
        signature = inspect.signature(getattr(fabc_dask, name))
        assert (
            list(signature.bind(*positional, **dict.fromkeys(named)).arguments)[: len(positional)]
            == positional
        )
        if name in STEPS:
            assert {*positional, *named} - {"cluster"} <= set(load_command(STEPS[name]).settings)


def test_the_commands_run(released, client):
    for line in COMMANDS.strip().splitlines():
        result = CliRunner().invoke(main, shlex.split(line))
        assert result.exit_code == 0, (line, result.output)
    for path in (
        "again/report.html",
        "again/overlays/b.jpg.png",
        "for-napari/a.jpg.ome.zarr",
        "roc.png",
        "comparison/report.html",
        "tuned/model.json",
        "selection/steps.csv",
    ):
        assert Path(path).exists()


def test_the_configuration_files_are_valid(tmp_path):
    (tmp_path / "job.toml").write_text(CONFIG)
    assert [step.command for step in read_config(tmp_path / "job.toml")] == [
        "ingest",
        "train",
        "segment",
        "search",
    ]


def test_the_calls_on_arrays_run(released):
    from fabc_dask.imaging.fov import find_fov, fov_diameter

    image = cv2.imread("archive/north/a.jpg")[..., ::-1].copy()
    assert fabc_dask.segment(image)["mask"].shape == (300, 320)
    found = fabc_dask.segment(image, measurements=True, model=fabc_dask.load_model("cascade"))
    summary, segments = fabc_dask.measure(found["mask"], photograph=image)
    assert found.quality in ("good", "poor")
    assert found.vessel_density == pytest.approx(summary["vessel_density"], rel=1e-5)
    assert len(segments)
    assert fov_diameter(find_fov(image)) == pytest.approx(282, abs=2)


def test_the_calls_on_stores_and_results_run(released, client):
    from fabc_dask.store.dataset import open_dataset, read_image

    dataset = open_dataset("eyes.zarr")
    photograph, fov, labels = read_image(dataset.sel(image="eye7"))
    assert photograph.shape[:2] == fov.shape == labels[0].shape == (150, 170)
    assert xr.open_zarr("eyes.zarr").sizes["image"] == 8

    chosen = dataset.isel(image=dataset["subject"] == "person0")
    model = fabc_dask.train(chosen, method="fabc", parameters={"fov_diameter": 112, "rounds": 3})
    evaluation = fabc_dask.evaluate(dataset, model=model)
    assert all(
        getattr(evaluation, name) is not None for name in ("means", "second_observer", "pooled", "roc")
    )
    assert evaluation.images.groupby("subset")["dice"].mean().item() > 0.3
    fabc_dask.save_model(model, "healthy.json")
    assert set(fabc_dask.feature_importance(fabc_dask.load_model("healthy.json")).index) == set(
        fabc_dask.FEATURE_NAMES
    )
    stack = fabc_dask.image_features(dataset.sel(image="eye0"))
    assert stack.sel(feature="gabor")[40:60, 40:60].compute().shape == (20, 20)

    table = fabc_dask.segment_files("archive/north", "vessels")
    image = xr.open_zarr("vessels/results.zarr", chunks=None).sel(source="a.jpg")
    mask = image["mask"][: int(image["height"]), : int(image["width"])].values
    assert (mask == (cv2.imread(f"vessels/{table['mask'][0]}", 0) > 0)).all()
