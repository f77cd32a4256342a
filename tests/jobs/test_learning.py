import json

import cv2
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import get_task_stream

from fabc_dask import FabcError, crossval, evaluate, load_model, open_dataset, train
from fabc_dask.methods import tiles
from fabc_dask.runtime.bounded import Window
from fabc_dask.runtime.progress import watched_by
from fabc_dask.runtime.study import ClusterStudy
from fabc_dask.store.dataset import read_image
from tests.jobs.watcher import Watcher
from tests.phantom import SMALL

pytestmark = pytest.mark.usefixtures("client")
FABC = {"method": "fabc", "parameters": SMALL}


@pytest.fixture(scope="module")
def model(eyes, client):
    return train(eyes, **FABC)


@pytest.fixture(scope="module")
def leave_one_out(eyes, client):
    return crossval(eyes, **FABC)


def test_training_leaves_out_test_images_unless_asked(eyes, model):
    assert len(model.training_images) == 6
    assert len(train(eyes, split="all", **FABC).training_images) == 8


def test_a_dataset_in_memory_and_other_tiles_give_the_same_model(eyes, model, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_TILE_SIDE", 64)
    assert train(open_dataset(eyes).load(), **FABC).digest == model.digest


def test_the_tiles_of_a_lone_image_spread_and_change_nothing(eyes, client, monkeypatch):
    lone, other = (open_dataset(eyes).isel(image=[i]) for i in (0, 7))
    monkeypatch.setattr(tiles, "MAX_TILE_SIDE", 64)
    native = {"method": "fabc", "parameters": {**SMALL, "fov_diameter": "native"}}
    with get_task_stream(client) as stream:
        spread = train(lone, **native)
        figures = evaluate(other, model=spread).means
    tasks = [key_split(task["key"]) for task in stream.data]
    assert tasks.count("reduce-tile") == 2 * 2 + 3 * 3
    monkeypatch.setattr(Window, "threads", 1)
    assert train(lone, **native).digest == spread.digest
    assert evaluate(other, model=spread).means.equals(figures)


def test_evaluation_scores_what_segment_returns(eyes, model):
    evaluation, dataset = evaluate(eyes, model=model), open_dataset(eyes)
    assert evaluation.means["auc"] > 0.97
    assert list(evaluation.second_observer.index) == list(evaluation.images.index)
    for name, row in evaluation.images.iterrows():
        photograph, fov, (label, _) = read_image(dataset.sel(image=name))
        assert row["accuracy_frame"] == np.mean(model.segment(photograph, fov).mask == label)


def test_training_images_are_recognised_under_another_name(eyes, model):
    renamed = open_dataset(eyes).assign_coords(image=list("abcdefgh"))
    evaluation = evaluate(renamed, model=model)
    assert list(evaluation.images.index) == ["g", "h"]
    assert "trained on them: 6" in str(evaluation)
    assert len(evaluate(renamed, model=model, include_training=True).images) == 8
    with pytest.raises(FabcError, match="trained on all 6"):
        evaluate(renamed, model=model, split="training")


def test_the_roc_plot_replaces_only_itself(eyes, model, tmp_path):
    for _ in range(2):
        evaluate(eyes, model=model, roc=tmp_path / "roc.png")
    cv2.imwrite(str(tmp_path / "mine.png"), cv2.imread(str(tmp_path / "roc.png")))
    with pytest.raises(FabcError, match="not overwritten"):
        evaluate(eyes, model=model, roc=tmp_path / "mine.png")


def test_an_unknown_split_or_parameter_names_the_known_ones(eyes):
    with pytest.raises(FabcError, match="its splits: test, training"):
        train(eyes, method="fabc", split="validation")
    with pytest.raises(FabcError, match=r"rounds.*round is not a known setting"):
        train(eyes, method="fabc", parameters={"round": 3})


def test_leave_one_out_holds_out_whole_subjects_at_threshold_zero(leave_one_out):
    result = leave_one_out
    assert result.images["fold"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert not result.notes
    for name, fold in result.images["fold"].items():
        assert name not in dict(result.models[fold].training_images)
        assert result.models[fold].fitted.threshold == 0


def test_unknown_subjects_are_pointed_out(eyes):
    dataset = open_dataset(eyes)
    result = crossval(dataset.assign(subject=("image", [""] * 8)), folds=2, **FABC)
    assert "subject is unknown for 8 of 8" in str(result)


@pytest.mark.parametrize("folds", [None, 2])
def test_a_folds_model_ignores_its_held_out_labels(eyes, leave_one_out, folds):
    dataset = open_dataset(eyes).load()
    before = crossval(dataset, folds=folds, **FABC) if folds else leave_one_out
    held_out = (before.images["fold"] == 0).to_numpy()
    dataset["label"].values[held_out, 0, 40:70] ^= True
    after = crossval(dataset, folds=folds, **FABC)
    assert after.models[0].digest == before.models[0].digest
    assert after.models[1].digest != before.models[1].digest


def test_an_interrupted_run_resumes_to_the_same_result(eyes, leave_one_out, tmp_path, monkeypatch):
    expected, out = leave_one_out, tmp_path / "out"
    with pytest.raises(KeyboardInterrupt), watched_by(Watcher("Scoring", after=3)):
        crossval(eyes, out=out, **FABC)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("masks/*")}
    assert len(finished) == 3
    (out / "models/fold-02.json").unlink()
    [record] = (path for path in out.glob("fabc-job/finished/*") if b'"fold 2"' in path.read_bytes())
    record.write_bytes(record.read_bytes()[:-9])
    training, refitted = ClusterStudy.training, []
    monkeypatch.setattr(ClusterStudy, "training", lambda *args: refitted.append(args[2]) or training(*args))

    assert crossval(eyes, out=out, **FABC).to_json() == expected.to_json()
    assert refitted == [[[4, 5]]]
    assert all(path.stat().st_mtime_ns == time for path, time in finished.items())
    assert load_model(out / "models/fold-02.json").digest == expected.models[2].digest
    assert pd.read_csv(out / "folds.csv")["fold"].tolist() == expected.images["fold"].tolist()
    assert json.loads((out / "summary.json").read_text())["auc"] == pytest.approx(expected.means["auc"])
    assert cv2.imread(str(max(out.glob("masks/*")))).shape[:2] == (150, 170)
    with pytest.raises(FabcError, match="another"):
        crossval(eyes, out=out, folds=2, **FABC)


def test_the_papers_figures_hold_on_drive_and_the_shipped_model_is_that_one(drive):
    trained = train(drive, method="fabc", split="training")
    means = evaluate(drive, model=trained, split="test").means
    assert means["auc"] >= 0.9561
    assert means["accuracy_frame"] >= 0.9597
    shipped = load_model("fabc")
    assert shipped.training_images == trained.training_images
    photograph = read_image(open_dataset(drive).sel(image="01_test")).photograph
    assert np.mean(shipped.segment(photograph).mask == trained.segment(photograph).mask) > 0.99
