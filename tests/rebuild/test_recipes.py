"""Each recipe runs for a few steps, on one photograph a set, and gives weights that the product runs."""

import importlib
import tomllib
from pathlib import Path

import numpy as np
import pytest
from skimage import data as pictures

from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.quality import Judge
from fabc_dask.errors import FabcError
from fabc_dask.imaging.relief import relief
from fabc_dask.methods.unet.method import shipped_network
from fabc_dask.networks.layout import Layout
from fabc_dask.networks.unet import UNet
from fabc_dask.rebuild.data import Sets, read_retina

torch = pytest.importorskip("torch")
torch.set_num_threads(1)
fitting = importlib.import_module("fabc_dask.rebuild.fitting")
Trainable = importlib.import_module("fabc_dask.rebuild.trainable").Trainable
Teacher = importlib.import_module("fabc_dask.rebuild.teacher").Teacher

RECIPES = Path(__file__).parents[2] / "configs" / "networks"


class Few(Sets):
    def kept(self, count):
        return np.arange(count) < 1


def load(name, changes):
    settings = tomllib.loads((RECIPES / f"{name}.toml").read_text())
    module = importlib.import_module(f"fabc_dask.rebuild.{settings.pop('network')}")
    return module, module.Recipe(**settings | changes)


def shipped_unet(name):
    return shipped_network() if name == "vessels" else shipped.unet(name)


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_is_valid_and_its_teacher_is_of_its_kind(path):
    module, recipe = load(path.stem, {})
    if teacher := getattr(recipe, "teacher", None):
        assert load(teacher, {})[0] is module
    if hasattr(recipe, "shares"):
        assert sum(recipe.shares.values()) == pytest.approx(1)
        assert recipe.shares.keys() == recipe.diameters.keys()


@pytest.mark.parametrize("name", ["vessels", "artery_vein", "landmarks", "disc"])
def test_a_recipe_gives_a_network_of_the_shipped_layout(name, data, tmp_path):
    module, recipe = load(name, {"steps": 2, "batch": 2, "pool": 4, "drawn_lesions": 1})
    if hasattr(recipe, "shares"):
        shares, diameters = {"drive": 0.5, "deepdrid": 0.5}, {"drive": (200,), "deepdrid": (200,)}
        recipe = recipe.model_copy(update={"crop": 128, "shares": shares, "diameters": diameters})
    if teacher := getattr(recipe, "teacher", None):
        np.savez(tmp_path / teacher, **shipped_unet(name).weights)
    network = UNet(module.train(recipe, Few(data), fitting.Run(folder=tmp_path)))
    assert network.layout == shipped_unet(name).layout
    planes = np.random.default_rng(0).integers(0, 256, (64, 64, network.layout.inputs), np.uint8)
    assert network(planes).shape[1:] == (64, 64)


def test_a_missing_teacher_is_named(tmp_path):
    module, recipe = load("vessels", {})
    with pytest.raises(FabcError, match="run the recipe vessels_teacher"):
        module.train(recipe, Sets(tmp_path), fitting.Run(folder=tmp_path))


def around_a_disc():
    return relief(pictures.retina()[520:776:2, 100:356:2].copy(), np.ones((128, 128), bool))


def test_a_teacher_answers_with_the_mean_over_mirror_images():
    network, planes = shipped.unet("disc"), around_a_disc()
    mirrors = [np.s_[:, :], np.s_[::-1, :], np.s_[:, ::-1], np.s_[::-1, ::-1]]
    expected = np.mean([network(planes[mirror])[0][mirror] for mirror in mirrors], axis=0)
    (found,) = Teacher(network.weights, "cpu")(planes).clip(-16, 16)
    assert np.abs(found - expected).mean() < 0.05 * expected.std()


def test_a_resumed_network_starts_where_its_weights_left_off():
    network, planes = shipped.unet("disc"), around_a_disc()
    trainable, inputs = Trainable(network.layout, seed=0), torch.from_numpy(planes[None])
    trainable.load(network.weights).unfold(inputs)
    found, expected = trainable(inputs)[0].detach().numpy().clip(-16, 16), network(planes)
    assert np.abs(found - expected).mean() < 0.05 * expected.std()
    with pytest.raises(FabcError, match="not the recipe's"):
        trainable.load(shipped_network().weights)


def test_the_quality_recipe_learns_to_tell_a_retina_from_drawn_pictures(data, monkeypatch):
    copies = {"graded_copies": 1, "sound_copies": 2, "spoilt_copies": 1, "other_pictures": 6}
    module, recipe = load("quality", copies | {"sound": ["drive"], "diseased": []})
    trunk = {name: array for name, array in shipped.weights("quality").items() if "." in name}
    monkeypatch.setattr(module, "imagenet_trunk", lambda _: trunk)
    judge = Judge(module.train(recipe, Few(data), fitting.Run()))
    assert judge(read_retina(data / "DRIVE/training/images/21_training.tif")).grade == "good"


def test_training_learns_and_its_integer_weights_compute_the_same():
    planes = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 4), np.uint8)
    bright = (planes[..., 0] > 127).astype(np.float32)

    def loss(outputs, truth):
        return torch.nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], truth)

    trainable = Trainable(Layout(4, (16, 16), 1), seed=0)
    schedule = fitting.Schedule(widths=(16, 16), steps=400, batch=4, pool=4, learning_rate=0.02)
    fitting.fit(trainable, schedule, lambda _: (planes, bright), loss, fitting.Run())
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


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_every_set_that_a_recipe_names_has_photographs(path, data):
    settings = tomllib.loads(path.read_text())
    keys = ("shares", "sets", "unlabelled", "sound", "diseased")
    counts = [len(Sets(data).paths(name)) for key in keys for name in settings.get(key, ())]
    assert min(counts) > 0
