"""`train` and `crossval` adapt the shipped network, and are honest about it."""

from dataclasses import replace

import pandas as pd
import pytest

import fabc_dask
from fabc_dask.methods.model import TrainingImage
from fabc_dask.runtime import images
from fabc_dask.tuning.verdict import Verdict

pytestmark = pytest.mark.usefixtures("client")
SMALL = {"fov_diameter": 224, "trees": 6, "samples": 12_000, "learning_rate": 0.6, "threshold": 0}


@pytest.fixture
def shipped_saw_person0(eyes, monkeypatch):
    seen = TrainingImage("eye0", fabc_dask.open_dataset(eyes)["digest"].values[0])
    shipped = replace(fabc_dask.load_model("unet"), training_images=(seen,))
    monkeypatch.setattr(images, "starting_model", lambda _: shipped)


def test_the_verdict_is_of_held_out_subjects_whom_the_shipped_model_did_not_see(eyes, shipped_saw_person0):
    model = fabc_dask.train(eyes, parameters=SMALL)
    assert (model.method, len(model.training_images)) == ("unet", 6)
    dice = model.verdict.dice
    assert list(dice.index) == ["eye2", "eye3", "eye4", "eye5"]
    dataset = fabc_dask.open_dataset(eyes)
    assert dice["shipped"].iloc[0] == fabc_dask.evaluate(dataset.isel(image=[2]), model="unet").means["dice"]
    folds = fabc_dask.crossval(dataset.isel(image=slice(6)), folds=2, parameters=SMALL)
    assert folds.images["dice"].equals(dice["adapted"])
    assert folds.left_out["trained_on"] == ["eye0", "eye1"]
    assert [len(fold.training_images) for fold in folds.models] == [4, 4]


def test_an_adapted_model_is_not_scored_on_what_its_network_saw(eyes, shipped_saw_person0, tmp_path):
    one = fabc_dask.open_dataset(eyes).isel(image=[2])
    assert "needs two subjects" in str(
        fabc_dask.train(one, parameters=SMALL, out=tmp_path / "a.json").verdict
    )
    left_out = fabc_dask.evaluate(eyes, model=tmp_path / "a.json", split="training").left_out
    assert left_out["trained_on"] == ["eye0", "eye1", "eye2", "eye3"]


@pytest.mark.parametrize(
    ("adapted", "said", "doubted"),
    [
        ([0.8] * 5, "Adapting beat", False),
        ([0.8, 0.8, 0.8, 0.6, 0.6], "Adapting beat", True),
        ([0.8] * 2, "Adapting beat", True),
        ([0.6] * 5, "did not beat", False),
    ],
)
def test_the_verdict_says_which_is_better_and_whether_that_may_be_chance(adapted, said, doubted):
    verdict = Verdict(pd.DataFrame({"shipped": 0.7, "adapted": adapted, "subject": range(len(adapted))}), 2)
    assert said in str(verdict)
    assert ("chance" in str(verdict)) == doubted
