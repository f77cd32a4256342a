"""Labels of arteries, veins and the disc, from a user's folders to their scores."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data as pictures

import fabc_dask
from fabc_dask.anatomy import shipped
from fabc_dask.anatomy.artery_vein import type_vessels
from fabc_dask.anatomy.disc import outline_disc
from fabc_dask.anatomy.landmarks import find_landmarks
from fabc_dask.anatomy.retina import Retina
from fabc_dask.rebuild.roster import roster
from fabc_dask.scoring.overlap import type_accuracy
from fabc_dask.store.dataset import pixel_digest, read_anatomy

pytestmark = pytest.mark.usefixtures("client")
EYE = cv2.resize(pictures.retina(), (400, 400), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def answers():
    found = fabc_dask.load_model("unet").segment(EYE)
    retina = Retina.of(EYE, found.fov)
    disc = outline_disc(retina, find_landmarks(retina).disc)
    return type_vessels(retina, found.mask, disc), disc.mask(EYE.shape)


@pytest.fixture(scope="module")
def folder(answers, tmp_path_factory):
    """One eye with the networks' own answers as its labels, one with the types swapped, and one all grey."""
    (types, disc), folder = answers, tmp_path_factory.mktemp("anatomy")
    other, grey = EYE.copy(), EYE[..., 1]
    other[0, 0] += 1
    swapped = np.array([0, 2, 1, 3], np.uint8)[types]
    files = {"images/same": EYE, "av/same": types, "disc/same": disc, "images/grey": grey}
    files |= {"images/swapped": other, "av/swapped": swapped, "disc/grey": np.roll(disc, 200, axis=1)}
    for name, pixels in files.items():
        (folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"set/{name}.png")
    assert set(fabc_dask.ingest(folder / "set", folder / "store")["status"]) == {"ok"}
    return folder


def test_a_store_keeps_the_labels_and_follows_their_files(folder, answers, tmp_path):
    dataset = fabc_dask.open_dataset(folder / "store")
    assert dataset["has_artery_vein"].values.tolist() == [False, True, True]
    np.testing.assert_array_equal(read_anatomy(dataset.sel(image="same")), answers)
    source, store = shutil.copytree(folder / "set", tmp_path / "set"), tmp_path / "store"
    fabc_dask.ingest(source, store)
    fabc_dask.remove(store, "grey")
    np.testing.assert_array_equal(read_anatomy(fabc_dask.open_dataset(store).sel(image="same")), answers)
    assert len(list(store.glob("disc/c*"))) == 1
    shutil.rmtree(source / "disc")
    fabc_dask.ingest(source, store)
    assert "disc" not in fabc_dask.open_dataset(store)
    assert not list(store.glob("*disc"))


def test_each_image_is_scored_for_the_labels_that_it_has(folder):
    evaluation = fabc_dask.evaluate(folder / "store", model="unet")
    figures = evaluation.images[["dice", "artery_vein_accuracy", "disc_dice"]]
    expected = [[np.nan, np.nan, 0], [1, 1, 1], [1, 0, np.nan]]
    np.testing.assert_allclose(figures.loc[["grey", "same", "swapped"]], expected, atol=0.01)
    assert json.loads(evaluation.to_json())["disc_dice"] == 0.5
    assert "a/v acc." in str(evaluation)


def test_discs_alone_are_scored_but_cannot_train(folder):
    discs = fabc_dask.open_dataset(folder / "store").sel(image=["grey"])
    evaluation = fabc_dask.evaluate(discs)
    assert json.loads(evaluation.to_json())["disc_dice"] == 0
    assert "auc" not in str(evaluation)
    with pytest.raises(fabc_dask.FabcError, match="this needs vessels"):
        fabc_dask.train(discs)


def test_a_network_is_not_scored_on_its_training_photographs(folder, monkeypatch):
    monkeypatch.setattr(shipped, "training_photographs", {"artery_vein": [], "disc": [pixel_digest(EYE)]}.get)
    same = fabc_dask.open_dataset(folder / "store").sel(image=["same"])
    evaluation = fabc_dask.evaluate(same)
    assert {"artery_vein_accuracy", "disc_dice"} & set(evaluation.images) == {"artery_vein_accuracy"}
    assert "Not scored for the disc" in str(evaluation)
    assert fabc_dask.evaluate(same, include_training=True).means["disc_dice"] == 1


def test_only_found_arteries_and_veins_count_and_a_found_crossing_is_wrong():
    found, truth = np.array([1, 2, 3, 2, 0, 1, 1], np.uint8), np.array([1, 2, 1, 1, 1, 3, 0], np.uint8)
    assert type_accuracy(found, truth) == 0.5
    assert type_accuracy(None, truth) == type_accuracy(0 * found, truth) == 0


def test_the_shipped_list_of_training_photographs_is_that_of_the_recipes(data):
    listed = roster(Path(__file__).parents[2] / "configs/networks", data)
    assert list(fabc_dask.load_model("unet").training_images) == listed.pop("vessels")
    for network, images in listed.items():
        assert shipped.training_photographs(network) == sorted(image.digest for image in images)
