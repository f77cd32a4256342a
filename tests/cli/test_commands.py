import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from click.testing import CliRunner

import fabc_dask
from fabc_dask.cli import main
from fabc_dask.settings.steps import read_config

CONFIGS = Path(__file__).parents[2] / "configs"
TRAIN = '[[step]]\ncommand = "train"\nstores = "eyes.zarr"\nmethod = "fabc"\nout = "model.json"\n'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fabc(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_help_loads_no_heavy_library():
    code = "import sys, fabc_dask.cli; print(*{'numpy', 'dask', 'pydantic', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_every_public_name_resolves():
    assert all(getattr(fabc_dask, name) is not None for name in fabc_dask.__all__)
    assert {"segment", "train", "evaluate", "crossval", "ingest"} <= set(fabc_dask.__all__)


def test_the_demo_says_where_its_overlay_is():
    result = fabc("demo")
    assert cv2.imread(result.stdout.removeprefix("The overlay is at ").strip()).shape == (1411, 1411, 3)
    assert 0.04 < cv2.imread("fabc-demo/mask.png").mean() / 255 < 0.15
    assert re.search(r"quality +good\neye_side +left\n.*vessel_density +0\.", result.stderr, re.S)
    blue, green, red = cv2.split(cv2.imread("fabc-demo/overlay.png"))
    assert min((blue > red).mean(), ((green > 180) & (blue < 90)).mean()) > 0.01  # Veins, and arteries.


def test_exit_statuses_tell_failed_images_from_a_job_that_cannot_run(eyes):
    Path("empty.jpg").touch()
    assert fabc("segment", eyes.parent / "eye0.png", "--out", "good").exit_code == 0
    failed = fabc("segment", "empty.jpg", "--out", "bad")
    assert (failed.exit_code, "empty.jpg" in failed.stderr) == (1, True)
    refused = fabc("evaluate", "nowhere.zarr")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "nowhere.zarr does not exist" in refused.stderr


def test_run_takes_its_steps_from_toml(eyes, client):
    Path("job.toml").write_text(
        f"[[step]]\ncommand = 'ingest'\nsource = '{eyes.parent / 'eyes.csv'}'\nstore = 'eyes.zarr'\n"
        f"{TRAIN}parameters = {{ fov_diameter = 112, rounds = 5, samples = 5000 }}\n"
        "[[step]]\ncommand = 'evaluate'\nstore = 'eyes.zarr'\nmodel = 'model.json'\n"
    )
    result = fabc("run", "job.toml")
    assert result.exit_code == 0, result.output
    assert "second observer (2)" in result.stdout
    content = json.loads(fabc("evaluate", "eyes.zarr", "--model", "model.json", "--json").stdout)
    assert {"auc", "dice", "accuracy", "sensitivity", "specificity", "kappa", "mcc", "accuracy_frame"} < set(
        content
    )
    assert len(content["left_out"]["trained_on"]) == 6
    assert content["dice"] == pytest.approx(sum(image["dice"] for image in content["images"]) / 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRAIN + "spilt = 'training'", "step 1: spilt is not a known setting"),
        (TRAIN + "split = 3", "split is 3"),
        (TRAIN + "parameters = { rounds = 0 }", "rounds is 0"),
        (TRAIN + "[[step]]\ncommand = 'evaluate'", "step 2: store is missing"),
        (TRAIN.replace("train", "learn"), "must be one of"),
        (TRAIN + "[[step]]\ncommand = 'evaluate'\nstore = 'a'\nstyle = 'stare'", "step 2: style is 'stare'"),
        ("[[step]]\nstore = 'a'", "command is missing"),
        ("method = 'fabc'", "[[step]]"),
        ("method = ", "not valid TOML"),
        (TRAIN.replace('out = "model.json"', ""), "out is missing"),
        ("[[step]]\ncommand = 'segment'\ninputs = 'a'\ntimeout = 0", "timeout is 0"),
        ("[[step]]\ncommand = 'run'\nconfig = 'job.toml'", "must be one of"),
        pytest.param(TRAIN + "split = " + "[" * 5000, "nested too deeply", id="deep lists"),
        pytest.param(TRAIN + "split" + ".a" * 150 + " = 1", "nested too deeply", id="deep key"),
        pytest.param(TRAIN + "split" + ".a" * 100_000 + " = 1", "nested too deeply", id="endless key"),
    ],
)
def test_a_bad_config_is_refused_before_anything_runs(text, message):
    Path("job.toml").write_text(text)
    result = fabc("run", "job.toml")
    assert result.exit_code == 2
    assert "job.toml" in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_configs_are_valid(config):
    assert read_config(config)


@pytest.mark.parametrize("depth", [100, 100_000])
def test_a_deeply_nested_parameter_is_refused(depth):
    result = fabc("train", "eyes.zarr", "-o", "model.json", "--set", f"rounds={'[' * depth}{']' * depth}")
    assert (result.exit_code, "nested too deeply" in result.stderr) == (2, True)
