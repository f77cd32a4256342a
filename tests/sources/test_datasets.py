import os
from collections import Counter

import pytest
from PIL import Image

from fabc_dask.errors import FabcError
from fabc_dask.sources.datasets.catalogue import fold_split
from fabc_dask.sources.datasets.entries import find_entries
from fabc_dask.sources.decode.labels import read_label
from fabc_dask.sources.decode.photograph import read_photograph
from tests.phantom import draw_eye

DRIVE = [
    *("training/images/21_training.tif", "training/1st_manual/21_manual1.gif"),
    *("training/mask/21_training_mask.gif", "test/images/01_test.tif", "test/mask/01_test_mask.gif"),
]


def pairs(catalogue, root):
    def relative(url):
        return url and os.path.relpath(url, root)

    return {entry.name: [*map(relative, (*entry.labels, entry.fov_mask))] for entry in catalogue.entries}


def facts(catalogue):
    return [(entry.name, entry.split, entry.subject, entry.subset) for entry in catalogue.entries]


@pytest.mark.parametrize(
    ("layout", "splits", "subjects", "labels"),
    [
        ("DRIVE", {"training": 20, "test": 20}, 0, 60),
        ("STARE", {"": 20}, 0, 40),
        ("CHASE_DB1", {"training": 8, "test": 20}, 14, 56),
        ("HRF", {"training": 15, "test": 30}, 0, 42),
        ("ARIA", {"": 142}, 82, 142),
    ],
)
def test_public_sets_are_recognised_as_distributed(data, layout, splits, subjects, labels):
    catalogue = find_entries(str(data / layout))
    assert catalogue.layout == layout
    assert Counter(entry.split for entry in catalogue.entries) == splits
    assert len({entry.subject for entry in catalogue.entries} - {""}) == subjects
    assert sum(label is not None for entry in catalogue.entries for label in entry.labels) == labels
    entry = catalogue.entries[0]
    assert 0.03 < read_label(entry.labels[0], read_photograph(entry.photograph).shape).mean() < 0.16


def test_drive_needs_neither_test_labels_nor_both_halves(tree):
    root = tree(*DRIVE)
    catalogue = find_entries(root)
    assert (catalogue.layout, catalogue.notes) == ("DRIVE", ["01_test: has no label"])
    assert pairs(catalogue, root) == {"01_test": [None, DRIVE[4]], "21_training": DRIVE[1:3]}
    assert facts(find_entries(f"{root}/test")) == [("01_test", "test", "", "")]


def test_stare_may_be_unzipped_beside_its_originals(tree):
    root = tree("im0001.ppm", "im0001.ppm.gz", "vk/im0001.vk.ppm.gz", "z/im0001.ah.ppm")
    assert pairs(find_entries(root), root) == {"im0001": ["z/im0001.ah.ppm", "vk/im0001.vk.ppm.gz", None]}


def test_aria_as_first_released(tree):
    labels = [
        "aria_d_markup_vessel/(0001)aria_d_26_BDP.tif",
        "aria_d_markup_vessel/(0001) aria_d_26 _BSS.tif",
    ]
    tree("aria_d_markups/Thumbs.db", "aria_d_markupdiscfovea/(0001)aria_d_26_dfs.tif")
    root = tree("aria_d_markups/(0001) aria_d_26.tif", *labels)
    catalogue = find_entries(root)
    assert facts(catalogue) == [("(0001) aria_d_26", "", "aria_d_26", "diabetic")]
    assert pairs(catalogue, root) == {"(0001) aria_d_26": [*labels, None]}


def test_only_hrf_gets_the_splits_of_hrf(tree):
    root = tree("images/01_h.jpg", "manual1/01_h.tif", "mask/01_h_mask.tif")
    assert facts(find_entries(root)) == [("01_h", "", "", "")]
    tree(*(f"images/{number:02}_{group}.JPG" for number in range(2, 16) for group in ("h", "g", "dr")))
    tree("images/01_g.jpg", "images/01_dr.jpg")
    assert facts(find_entries(root))[14:16] == [
        ("05_h", "training", "", "healthy"),
        ("06_dr", "test", "", "diabetic"),
    ]
    tree("images/mine.jpg")
    assert find_entries(root).layout == "folders"


def test_own_folders_pair_by_stem_and_report_the_rest(tree):
    tree("Images/1.jpg", "Images/10.JPG", "Images/a.1.png", "Images/Eye.tif", "Images/Thumbs.db", "plot.png")
    root = tree("GT/10_label.png", "GT/a.1.png.png", "GT/EYE-vessels.gif", "GT/100.png", "fov/1_mask.png")
    catalogue = find_entries(root)
    assert pairs(catalogue, root) == {
        "1": [None, "fov/1_mask.png"],
        "10": ["GT/10_label.png", None],
        "Eye": ["GT/EYE-vessels.gif", None],
        "a.1": ["GT/a.1.png.png", None],
    }
    named = {note.partition(":")[0] for note in catalogue.notes}
    assert named == {"1", "GT/100.png", "Images/Thumbs.db", "plot.png"}


@pytest.mark.parametrize("form", ["{split}/{role}", "{role}/{split}", "{split}_{role}"])
def test_splits_come_from_folders_and_keep_their_own_labels(tree, form):
    def path(split, role):
        return form.format(split=split, role=role) + "/1.png"

    root = tree(
        path("Train", "images"), path("TRAINING", "labels"), path("testing", "images"), path("val", "images")
    )
    found = {entry.split: entry.labels for entry in find_entries(root).entries}
    assert found == {"training": (f"{root}/{path('TRAINING', 'labels')}",), "test": (None,), "val": (None,)}


@pytest.mark.parametrize(
    "files",
    [
        ["images/a.jpg", "labels/a.png", "labels2/a.png", "masks/a.png"],
        ["img/a.jpg", "1st_manual/a.png", "2nd_manual/a.png", "roi/a.png"],
        ["images/a.jpg", "labels-ah/a.png", "labels-vk/a.png", "masks/mask_a.png"],
        ["images/a.jpg", "labels/a_manual1.png", "labels/a_manual2.png", "fov_masks/a.png"],
        ["a.jpg", "a_1stHO.png", "a_2ndHO.png", "a_mask.png"],
    ],
)
def test_observers_come_in_order(tree, files):
    root = tree(*files)
    assert pairs(find_entries(root), root) == {"a": files[1:]}


def test_folders_may_be_named_explicitly(tree):
    root = tree("a.jpg", "masks/a.png", "other/a.png", "round/a.png")
    catalogue = find_entries(root, labels=[f"{root}/other", f"{root}/masks"], masks=f"{root}/round")
    assert pairs(catalogue, root) == {"a": ["other/a.png", "masks/a.png", "round/a.png"]}
    assert catalogue.notes == []


def test_photographs_alone_are_taken_with_one_note(tree):
    catalogue = find_entries(tree("2020/a.jpg", "2021/a.jpg"))
    assert [entry.name for entry in catalogue.entries] == ["2020/a", "2021/a"]
    assert [note.partition(":")[0] for note in catalogue.notes] == ["no image has a label"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["images/a.jpg", "labels/a.png", "labels/a_gt.png"], "both match images/a.jpg"),
        (["images/a.jpg", "images/a.png", "labels/a.png"], "have one name"),
        (["images/x/a.jpg", "images/y/a.jpg", "labels/a.png"], "could belong to"),
        (["labels/a.png"], "but no images"),
        (["notes.txt"], "holds no images"),
    ],
)
def test_ambiguous_or_unrecognised_folders_are_refused(tree, files, cause):
    with pytest.raises(FabcError, match=cause):
        find_entries(tree(*files))


def test_a_manifest_gives_observers_subjects_and_splits(tree):
    text = (
        b"Image,Label 2,Label,Mask,Patient ID,Split,Subset\n"
        b"p/b.jpg,b2.png,b1.png,m.png,007,Train,Glaucoma\np/a.jpg,,,,7,Hold-out,DR\n"
    )
    root = tree("list.csv", content=text)
    catalogue = find_entries(f"{root}/list.csv")
    assert facts(catalogue) == [("p/a", "hold-out", "7", "diabetic"), ("p/b", "training", "007", "glaucoma")]
    assert pairs(catalogue, root) == {"p/a": [None, None, None], "p/b": ["b1.png", "b2.png", "m.png"]}
    assert (catalogue.layout, catalogue.notes) == ("manifest", ["p/a: has no label"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"image,split\na.jpg,train\na.jpg,test\n", "rows 2 and 3"),
        (b"image,subject,patient\na.jpg,1,2\n", "mean the same"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tree, text, cause):
    with pytest.raises(FabcError, match=cause):
        find_entries(tree("list.csv", content=text) + "/list.csv")


@pytest.mark.parametrize(
    ("vessels", "fov", "manifest"),
    [
        ("masks/a.png", None, ""),
        ("masks/a.png", "fov/a.png", ""),
        ("a_mask.png", "a_fov.png", ""),
        ("labels/a.png", "masks/a.png", ""),
        ("v.png", None, "image,mask\na.jpg,v.png"),
        ("v.png", "f.png", "image,mask,fov\na.jpg,v.png,f.png"),
        ("v.png", "f.png", "image,label,mask\na.jpg,v.png,f.png"),
    ],
)
def test_masks_are_vessels_or_fields_of_view_by_their_content(tree, vessels, fov, manifest):
    root = tree("a.jpg", *filter(None, (vessels, fov)))
    photograph, drawn = draw_eye()[:2]
    Image.fromarray(drawn).save(f"{root}/{vessels}")
    if fov:
        Image.fromarray(photograph[..., 0] > 40).save(f"{root}/{fov}")
    source = tree("list.csv", content=manifest.encode()) + "/list.csv" if manifest else root
    assert pairs(find_entries(source), root) == {"a": [vessels, fov]}


@pytest.mark.parametrize("typed", ["Train", " training set", "training.", "\uff54rain"])
def test_a_split_is_known_however_it_was_typed(typed):
    assert fold_split(typed) == "training"


def test_a_folder_of_other_labels_is_passed_over_in_one_line(tree):
    root = tree("images/a.png", "labels/a.png", *(f"exudates/{number}.png" for number in range(11)))
    assert find_entries(root).notes == [
        "11 files in exudates: passed over, not in a folder of images or labels"
    ]
