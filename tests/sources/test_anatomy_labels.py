import os

import numpy as np
import pytest
from PIL import Image

from fabc_dask.sources.datasets.entries import find_entries
from tests.phantom import draw_eye, draw_types

EYE, VESSELS, _ = draw_eye()
DISC = np.hypot(*(np.indices(VESSELS.shape) - 60)) < 12
PIXELS = {"eye": EYE, "vessels": VESSELS, "types": draw_types(VESSELS), "disc": DISC}


@pytest.fixture
def found(tmp_path):
    """Write files of each kind, and return each entry's first label, types and disc."""

    def found(source="", options=None, **names):
        for kind, listed in names.items():
            for name in listed.split():
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(PIXELS[kind]).save(tmp_path / name)
        folders = {option: str(tmp_path / name) for option, name in (options or {}).items()}
        return {
            entry.name: tuple(
                url and os.path.relpath(url, tmp_path)
                for url in ((*entry.labels, None)[0], entry.artery_vein, entry.disc)
            )
            for entry in find_entries(str(tmp_path / source), **folders).entries
        }

    return found


@pytest.mark.parametrize(
    ("eye", "vessels", "types", "disc"),
    [
        ("images/a.png", "labels/a.png", "av/a.png", "disc/a.png"),
        ("Images/a.png", "GT/a.png", "Artery_Vein/a_AV.png", "Optic-Disc/A_OD.tif"),
        ("train/images/a.png", "train/labels/a.png", "av/train/a.png", "train_discs/a.png"),
        ("images/a.png", "labels/vessels/a.png", "labels/av/a.png", "labels/disc/a.png"),
        ("a.png", "a_label.png", "a_av.png", "a_disc_mask.png"),
    ],
)
def test_types_and_discs_are_found_by_their_folder_or_suffix(found, eye, vessels, types, disc):
    assert list(found(eye=eye, vessels=vessels, types=types, disc=disc).values()) == [(vessels, types, disc)]


def test_types_stand_in_for_vessels_and_a_disc_needs_neither(found):
    assert found(eye="images/a.png images/b.png", types="av/a.png", disc="disc/b.png") == {
        "a": ("av/a.png", "av/a.png", None),
        "b": (None, None, "disc/b.png"),
    }


def test_disc_centred_photographs_and_their_vessels_are_not_discs(found):
    assert found(eye="disc/a.png macula/b_OD.png", vessels="disc/a_label.png") == {
        "disc/a": ("disc/a_label.png", None, None),
        "macula/b_OD": (None, None, None),
    }


def test_a_public_set_keeps_its_own_observers_beside_a_named_folder_of_both_kinds(found):
    assert found(
        "DRIVE",
        {"artery_vein": "more", "discs": "more"},
        eye="DRIVE/test/images/01_test.tif DRIVE/training/images/21_training.tif",
        vessels="DRIVE/training/1st_manual/21_manual1.gif",
        types="more/test/av/01_test.png",
        disc="more/test/disc/01_test.png",
    ) == {
        "01_test": (None, "more/test/av/01_test.png", "more/test/disc/01_test.png"),
        "21_training": ("DRIVE/training/1st_manual/21_manual1.gif", None, None),
    }


def test_a_manifest_names_them_and_a_grade_of_the_disc_is_no_file(found, tmp_path):
    (tmp_path / "a.csv").write_text("image,Artery/Vein,disc mask,disc,OD\na.png,t.png,d.png,pale,b.png")
    assert found("a.csv", eye="a.png") == {"a": ("t.png", "t.png", "d.png")}


@pytest.mark.parametrize(
    ("source", "options", "counts"),
    [
        ("DRIVE", {"artery_vein": "DRIVE-AV", "discs": "DRIVE-AV"}, [40, 40, 40]),
        ("HRF", {"artery_vein": "HRF-AV"}, [42, 45, 0]),
        ("CHASE_DB1", {"artery_vein": "CHASE-AV"}, [28, 28, 0]),
        ("GAVE", {}, [50, 50, 0]),
        ("IDRiD-outlines", {}, [0, 0, 78]),
        ("DRISHTI-GS", {}, [0, 0, 50]),
    ],
)
def test_the_public_sets_are_paired(data, source, options, counts):
    entries = find_entries(str(data / source), **{key: str(data / at) for key, at in options.items()}).entries
    labels = [(any(entry.labels), bool(entry.artery_vein), bool(entry.disc)) for entry in entries]
    assert np.sum(labels, axis=0).tolist() == counts
    assert {entry.split for entry in entries} == {"training", "test"}
