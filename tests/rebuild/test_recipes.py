"""Each recipe runs for a few steps, on one photograph a set, and gives weights that the product runs."""

import importlib
import tomllib
from pathlib import Path

import numpy as np
import pytest

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.quality import Judge
from fabc_dask.errors import FabcError
from fabc_dask.methods.unet.method import shipped_network
from fabc_dask.networks.layout import Layout
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.data import Sets, read_retina

torch = pytest.importorskip("torch")
torch.set_num_threads(1)
fitting = importlib.import_module("fabc_dask.rebuild.fitting")

RECIPES = Path(__file__).parents[2] / "configs" / "networks"


class Few(Sets):
    def kept(self, count):
        return np.arange(count) < 1


def load(name, changes):
    settings = tomllib.loads((RECIPES / f"{name}.toml").read_text())
    module = importlib.import_module(f"fabc_dask.rebuild.{settings.pop('network')}")
    return module, module.Recipe(**settings | changes)


def briefly(name, data, folder, **changes):
    module, recipe = load(name, {"steps": 2, "batch": 2, "pool": 4, "drawn_lesions": 1, **changes})
    if hasattr(recipe, "shares"):
        shares = {"drive": 0.5, "gave" if name == "teacher" else "drishti": 0.5}
        small = {"crop": 128, "shares": shares, "diameters": dict.fromkeys(shares, (200,))}
        recipe = recipe.model_copy(update=small)
    return module.train(recipe, Few(data), fitting.Run(folder))


@pytest.fixture(scope="module")
def with_teacher(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    np.savez(folder / "teacher.npz", **briefly("teacher", data, folder, widths=[4, 4]))
    return folder


@pytest.mark.parametrize("name", ["vessels", "artery_vein", "landmarks", "disc"])
def test_a_recipe_gives_a_network_of_the_shipped_layout(name, data, with_teacher):
    network = UNet(briefly(name, data, with_teacher))
    assert network.layout == (shipped_network() if name == "vessels" else shipped.unet(name)).layout
    assert network(np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)).shape[1:] == (64, 64)


def test_a_missing_teacher_is_named(tmp_path):
    with pytest.raises(FabcError, match=r"teacher\.npz is missing"):
        briefly("vessels", tmp_path, tmp_path)


def test_the_quality_recipe_learns_to_tell_a_retina_from_drawn_pictures(data, tmp_path, monkeypatch):
    copies = {"graded_copies": 1, "sound_copies": 2, "spoilt_copies": 1, "other_pictures": 6}
    module, recipe = load("quality", copies | {"sound": ["drive"], "diseased": []})
    trunk = {name: array for name, array in shipped.weights("quality").items() if "." in name}
    monkeypatch.setattr(module, "imagenet_trunk", lambda _: trunk)
    judge = Judge(module.train(recipe, Few(data), fitting.Run(tmp_path)))
    assert judge(read_retina(data / "DRIVE/training/images/21_training.tif")).grade == "good"


def test_training_learns_and_its_integer_weights_compute_the_same(tmp_path):
    planes = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 4), np.uint8)
    bright = (planes[..., 0] > 127).astype(np.float32)

    def loss(outputs, truth):
        return torch.nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], truth)

    trainable = fitting.Trainable(Layout(4, (16, 16), 1), seed=0)
    schedule = fitting.Schedule(widths=(16, 16), steps=400, batch=4, pool=4, learning_rate=0.02)
    fitting.fit(trainable, schedule, lambda _: (planes, bright), loss, fitting.Run(tmp_path))
    (found,) = UNet(trainable.weights())(planes[0])
    expected = trainable.eval()(torch.from_numpy(planes[:1]))[:, 0].clamp(-16, 16)
    assert np.mean((found > 0) == bright[0]) > 0.9
    assert (torch.from_numpy(found) - expected).abs().mean() < 0.05 * expected.std()


def test_a_held_out_image_is_scored_and_never_trained_on(data):
    sets, table = Sets(data, hold_out=5), "DeepDRiD/grades.csv"
    assert sorted(sets.paths("hrf") + sets.scored("hrf")) == Sets(data).paths("hrf")
    assert len(sets.scored("hrf")) == 3
    trained, scored = (
        {row["patient"] for _, row in rows} for rows in (sets.rows(table), sets.scored_rows(table))
    )
    assert scored
    assert not trained & scored
