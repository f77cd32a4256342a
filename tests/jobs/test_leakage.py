import json

import pytest

from fabc_dask import FabcError, evaluate, load_model, open_dataset, save_model, search, train
from fabc_dask.methods.model import Model
from fabc_dask.runtime.images import open_labelled

pytestmark = pytest.mark.usefixtures("client")
QUICK = {"method": "nguyen", "parameters": {"fov_diameter": "native", "samples": 1000}}


@pytest.fixture(scope="module")
def dataset(eyes):
    """The first two people have one eye in training and one held back."""
    splits = ["training", "test", "", "holdout", "val", "val", "test", "test"]
    return open_dataset(eyes).assign(split=("image", splits))


@pytest.fixture(scope="module")
def file(dataset, client, tmp_path_factory):
    train(dataset, out=(path := tmp_path_factory.mktemp("model") / "model.json"), **QUICK)
    return path


def seen(model, dataset):
    images = open_labelled(dataset, None)
    return list(images.table.index[images.seen_by(model)])


def test_training_uses_only_the_training_split_and_images_of_none(dataset, file):
    assert [image.name for image in load_model(file).training_images] == ["eye0", "eye2"]
    with pytest.raises(FabcError, match="in the split 'val'"):
        train(dataset.isel(image=[4, 5]), **QUICK)


def test_scoring_leaves_out_and_names_the_subjects_that_were_trained_on(dataset, file):
    evaluation = evaluate(dataset, model=file, split="test")
    assert list(evaluation.images.index) == ["eye6", "eye7"]
    assert evaluation.left_out["trained_on"] == ["eye1"]
    assert "person0" in str(evaluation)
    assert len(evaluate(dataset, model=file, split="test", include_training=True).images) == 3


def test_a_model_holds_no_subjects_name_and_its_digest_ignores_them(file, tmp_path):
    model, content = load_model(file), json.loads(file.read_text())
    assert "person" not in file.read_text()
    assert len(content["training_subjects"][0]["subjects"]) == 2
    assert Model(model.fitted, model.training_images).digest == model.digest
    save_model(model, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == file.read_text()


def test_a_subject_is_known_in_any_part_of_its_data_set(dataset):
    model = open_labelled(dataset.isel(image=[2]), None).model(load_model("nguyen").fitted)
    assert seen(model, dataset.isel(image=[3, 4])) == ["eye3"]
    assert seen(model, dataset.isel(image=[2, 3, 4]).drop_attrs()) == ["eye2", "eye3"]


def test_the_other_eye_is_known_in_another_store_under_any_name(dataset, file):
    other = dataset.isel(image=[1, 6]).assign(subject=("image", ["x", "y"])).drop_attrs()
    assert seen(load_model(file), other) == ["eye1"]


def test_a_namesake_in_an_unrelated_data_set_is_another_person(dataset, file):
    unrelated = dataset.isel(image=[6, 7]).assign(subject=("image", ["person0", "person1"])).drop_attrs()
    assert seen(load_model(file), unrelated) == []


def test_a_model_without_subjects_is_kept_from_those_of_its_images(dataset, file):
    model = load_model(file)
    assert seen(Model(model.fitted, model.training_images), dataset) == ["eye0", "eye1", "eye2", "eye3"]


def test_a_search_does_not_tune_on_held_back_images_and_its_winner_knows_its_subjects(eyes, tmp_path):
    dataset = open_dataset(eyes).assign(split=("image", [""] * 4 + ["val"] * 4))
    found = search(
        dataset, method="bankhead", grid={"share": [0.1]}, parameters={"fov_diameter": 112}, out=tmp_path
    )
    assert set(found.test.images["split"]) == {"val"}
    assert len(found.model.training_subjects[0].subjects) == 2
