import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fabc_dask import (
    FabcError,
    compare,
    crossval,
    evaluate,
    feature_importance,
    load_model,
    open_dataset,
    run,
    search,
    select_features,
    train,
)
from fabc_dask.cli import main
from fabc_dask.runtime import study
from fabc_dask.runtime.progress import watched_by
from tests.jobs.watcher import Watcher
from tests.methods.test_cascade import TINY

pytestmark = pytest.mark.usefixtures("client")
NATIVE = {"fov_diameter": "native"}
SOARES = {**NATIVE, "samples": 4000, "vessel_gaussians": 2, "background_gaussians": 2, "iterations": 5}
FABC = {**NATIVE, "samples": 4000, "rounds": 10}
BANKHEAD = {
    "method": "bankhead",
    "parameters": {**NATIVE, "min_object": 0},
    "grid": {"levels": [[1, 2], [4]], "share": [0.02, 0.08, 0.3]},
}
HOSTILE = "=<script>$a^$"


def interrupt_and_resume(stage, job):
    """The result, and how many steps the second run had left."""
    with pytest.raises(KeyboardInterrupt), watched_by(Watcher(stage, after=2)):
        job()
    with watched_by(second := Watcher(stage)):
        return job(), second.done


def with_other_test_labels(eyes):
    dataset = open_dataset(eyes).load()
    dataset["label"].values[dataset["split"].values == "test"] ^= True
    return dataset


@pytest.fixture
def no_page(monkeypatch):
    """Its plots take longer than a small comparison."""
    monkeypatch.setattr("fabc_dask.jobs.compare.comparison_page", lambda *_: "")


@pytest.fixture(scope="module")
def searched(eyes, client, tmp_path_factory):
    out = tmp_path_factory.mktemp("searched")
    return search(eyes, **BANKHEAD, out=out), out


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("soares", SOARES),
        ("soares", {**SOARES, "classifier": "knn", "samples": 1000}),
        ("soares", {**SOARES, "classifier": "lmse"}),
        ("sofka", {**NATIVE, "samples": 40_000}),
        ("nguyen", {**NATIVE, "window": 7}),
    ],
)
def test_a_method_learns_and_its_file_gives_the_same_scores(eyes, tmp_path, method, parameters):
    eyes = open_dataset(eyes).isel(image=[0, 1, 2, 6, 7])
    model = train(eyes, method=method, parameters=parameters, out=tmp_path / "model.json")
    assert load_model(tmp_path / "model.json").digest == model.digest
    assert evaluate(eyes, model=tmp_path / "model.json").means["dice"] > 0.7


def test_a_method_that_learns_nothing_has_trained_on_no_image(eyes):
    assert train(eyes, method="bankhead").training_images == ()


def test_a_search_chooses_without_the_test_labels(eyes, searched, tmp_path):
    result, out = searched
    assert result.best == {"levels": [1, 2], "share": 0.08}
    assert list(result.test.images["split"]) == ["test"] * 2
    assert result.test.means.equals(evaluate(eyes, model=out / "model.json").means)
    assert list(pd.read_csv(out / "points.csv")["accuracy"]) == pytest.approx(list(result.points["accuracy"]))
    other = search(with_other_test_labels(eyes), **BANKHEAD, out=tmp_path / "b")
    assert other.points.equals(result.points)
    assert other.test.means["accuracy"] < 0.5


def test_a_search_of_a_learning_method_equals_cross_validating_each_point(eyes, tmp_path):
    eyes = open_dataset(eyes).isel(image=[0, 2, 4, 6])
    grid = {"scales": [[2], [3, 4]], "threshold": [0, 3]}
    result = search(eyes, method="soares", grid=grid, parameters=SOARES, protocol="in-sample", out=tmp_path)
    assert result.test is None
    assert "flatters" in str(result)
    for point in result.points.iloc[[0, -1]].to_dict("records"):
        parameters = {**SOARES, **{name: point[name] for name in grid}}
        expected = crossval(eyes, method="soares", folds=2, parameters=parameters).means["accuracy"]
        assert point["accuracy"] == pytest.approx(expected)


def test_a_search_resumes_and_keeps_to_its_grid(eyes, searched, tmp_path, monkeypatch):
    resumed, left = interrupt_and_resume("Searching", lambda: search(eyes, **BANKHEAD, out=tmp_path / "a"))
    assert left == 6 - 2
    assert resumed.points.equals(searched[0].points)
    monkeypatch.delattr(study, "connect")
    assert search(eyes, **BANKHEAD, out=tmp_path / "a").to_json() == resumed.to_json()
    with pytest.raises(FabcError, match="another grid"):
        search(eyes, **{**BANKHEAD, "grid": {"share": [0.1]}}, out=tmp_path / "a")


@pytest.fixture(scope="module")
def compared(eyes, client, tmp_path_factory):
    """Two sets of the same eyes, the second with subsets and hostile names."""
    out, other = tmp_path_factory.mktemp("compared"), open_dataset(eyes).load()
    other = other.assign_coords(image=[f"{HOSTILE}{i}" for i in range(8)])
    other["subset"] = ("image", ["healthy"] * 4 + [HOSTILE] * 4)
    settings = {
        "stores": {"own": open_dataset(eyes), HOSTILE: other},
        "methods": ["soares", "bankhead"],
        "models": [train(eyes, method="nguyen", parameters=NATIVE)],
        "parameters": {"soares": SOARES, "bankhead": {**NATIVE, "min_object": 0, "OWN": {"share": 0.08}}},
        "splits": {HOSTILE: "halves"},
        "repeats": 2,
        "published": {"soares": {"own": 0.912}},
    }
    return compare(**settings, out=out), out, settings


def test_a_cell_of_the_comparison_equals_training_and_evaluating(eyes, compared):
    summary = compared[0].summary
    for method, parameters in (("soares", SOARES), ("bankhead", {**NATIVE, "min_object": 0, "share": 0.08})):
        expected = evaluate(eyes, model=train(eyes, method=method, parameters=parameters), split="test")
        for figure in ("accuracy", "dice", "auc"):
            assert summary.loc[(method, "own"), figure] == pytest.approx(expected.means[figure])
    assert summary.loc[("second observer", "own"), "dice"] == pytest.approx(
        expected.second_observer["dice"].mean()
    )


def test_no_model_is_scored_on_its_training_subjects_even_under_other_names(compared):
    scores = compared[0].scores.query("dataset == @HOSTILE")
    assert set(scores.query("method == 'nguyen'")["subject"]) == {"person3"}
    assert set(scores.query("method == 'soares' and trained_on == 'own'")["subject"]) == {"person3"}
    assert any("nguyen trained on the subjects of 6" in note for note in compared[0].notes)


def test_repeats_are_averaged_by_image_and_pairs_are_by_subject(compared):
    comparison = compared[0]
    assert len(comparison.scores.query("method == 'soares' and trained_on == dataset == @HOSTILE")) == 16
    assert list(comparison.summary.loc[("soares", HOSTILE), ["images", "subjects"]]) == [8, 4]
    assert comparison.subsets.loc[("soares", HOSTILE, "healthy"), "images"] == 4
    dice = comparison.table("dice")[HOSTILE]
    pair = comparison.paired.set_index(["dataset", "figure", "method", "other"]).loc[
        (HOSTILE, "dice", "soares", "bankhead"), :
    ]
    assert (pair["subjects"], pair["difference"]) == (4, pytest.approx(dice["soares"] - dice["bankhead"]))
    assert comparison.transfer.loc[("soares", HOSTILE, HOSTILE), "dice"] == pytest.approx(dice["soares"])


def test_the_page_stands_alone_and_names_stay_text(compared):
    comparison, out, _ = compared
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "=&lt;script&gt;" in page
    assert {link[:5] for link in re.findall(r'src="([^"]*)', page)} == {"data:"}
    assert page.count("data:image/jpeg") == 3 * 2 * 2
    assert all(
        text in page for text in ("0.912", "Trained here", f"{comparison.table('auc')['own']['soares']:.4f}")
    )
    assert set(pd.read_csv(out / "summary.csv")["dataset"]) == {"own", f"'{HOSTILE}"}


def test_a_comparison_redoes_only_what_is_missing(compared, tmp_path, no_page):
    comparison, out, settings = compared
    shutil.copytree(out, tmp_path / "copy")
    next(
        path for path in (tmp_path / "copy/fabc-job/finished").iterdir() if b'"seconds"' in path.read_bytes()
    ).unlink()
    with watched_by(watcher := Watcher(("Comparing", "Sampling", "Drawing"))):
        again = compare(**settings, out=tmp_path / "copy")
    assert watcher.done in (1, 2)  # Both sets may hold the image.
    assert again.summary.drop(columns="seconds").equals(comparison.summary.drop(columns="seconds"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"splits": {"ears": 2}}, r"'ears' is not one of the data sets \(eyes\)"),
        ({"splits": {"eyes": 8}}, "cannot split eyes"),
        ({"methods": ["nguyen"], "parameters": {"soares": {}}}, "not among the methods"),
        ({"parameters": {"soares": {"eyes": {"scale": [2]}}}}, "scale is not a known setting"),
        ({"published": {"soares": {"eyes": 94.7}}}, "from 0 to 1"),
    ],
)
def test_a_bad_comparison_is_refused_before_anything_is_written(eyes, tmp_path, settings, cause):
    with pytest.raises(FabcError, match=cause):
        compare(eyes, out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_not_overwritten(eyes, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(FabcError, match="was not written by"):
        compare(eyes, methods=["bankhead"], out=tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize("method", ["fabc", "cascade"])
def test_the_boosted_methods_take_part_in_a_search_and_a_comparison(eyes, tmp_path, method, no_page):
    eyes = open_dataset(eyes).isel(image=[0, 2, 6])
    small = {"fabc": FABC, "cascade": TINY["parameters"]}[method]
    found = search(eyes, method=method, grid={"threshold": [0, 99]}, parameters=small, out=tmp_path / "s")
    assert found.best == {"threshold": 0}
    parameters = {method: {**small, **found.best}}
    comparison = compare({"eyes": eyes}, methods=[method], parameters=parameters, out=tmp_path / "c")
    assert comparison.table("dice")["eyes"][method] == pytest.approx(found.test.means["dice"])


def test_fabc_trains_on_named_features_alone(eyes):
    model = train(eyes, method="fabc", parameters={**FABC, "features": ["staal_ridge", "Lyy_2.8"]})
    importance = feature_importance(model)
    assert set(importance.query("stumps > 0").index) == {"staal_ridge", "Lyy_2.8"}
    assert list(importance.sum()) == pytest.approx([10, 1])
    assert evaluate(eyes, model=model).means["auc"] > 0.7


def test_selection_takes_the_useful_feature_first_resumes_and_ignores_test_labels(eyes, tmp_path):
    settings = {
        "steps": 2,
        "folds": 3,
        "parameters": {**FABC, "features": ["Lx_4.0", "Ly_4.0", "curvature_mean", "L_4.0"]},
    }
    result, left = interrupt_and_resume(
        "Selecting", lambda: select_features(eyes, **settings, out=tmp_path / "a")
    )
    assert left == 3 - 2
    assert result.features[0] == result.importance["auc_lost_without"].idxmax() == "curvature_mean"
    assert result.steps["auc"][1] == result.importance["auc_alone"].max() > 0.75
    assert select_features(with_other_test_labels(eyes), **settings, out=tmp_path / "b").steps.equals(
        result.steps
    )


def test_the_commands_and_a_config_run_the_same_jobs(eyes, tmp_path, monkeypatch, no_page):
    monkeypatch.chdir(tmp_path)

    def fabc(command, options):
        result = CliRunner().invoke(main, [command, str(eyes), *options.split()])
        assert result.exit_code == 0, result.output
        return result.stdout

    found = fabc("search", "--method nguyen --set fov_diameter=native --grid threshold=[1,9] --out s --json")
    assert json.loads(found)["best"] == {"threshold": 1}
    assert "All 2 features" in fabc(
        "select",
        '--set features=["gabor","intensity"] --set fov_diameter=native --set rounds=3 --folds 2 --out f',
    )
    fabc(
        "compare",
        "--method bankhead --model s/model.json --set bankhead.eyes.share=0.1 --splits eyes=4 --out c",
    )
    (tmp_path / "c.toml").write_text(
        f"[[step]]\ncommand = 'compare'\nstores = ['{eyes}']\nout = 'd'\nmethods = ['bankhead']\n"
        "models = ['s/model.json', 'nguyen']\nsplits.eyes = 4\nparameters.bankhead.eyes.share = 0.1"
    )
    [comparison] = run("c.toml")
    typed = pd.read_csv("c/summary.csv", index_col="method")
    np.testing.assert_allclose(typed["dice"]["bankhead"], comparison.table("dice")["eyes"]["bankhead"])
