import os
import pickle
import zipfile
from pathlib import Path

import fsspec
import pandas as pd
import pytest

from fabc_dask.errors import FabcError
from fabc_dask.sources.listing import manifest, named, walk
from fabc_dask.sources.listing.inputs import PassedOver, Source, list_inputs
from fabc_dask.store import files

DICOM = bytes(128) + b"DICM"


def rows(*inputs, **options):
    return [found for found in list_inputs(inputs, **options) if isinstance(found, Source)]


def names(*inputs, kind=Source, **options):
    return [found.name for found in list_inputs(inputs, **options) if isinstance(found, kind)]


def test_every_image_is_listed_once_in_order_of_name(tree):
    images = [
        "a.1.jpg",
        "a.2.jpg",
        "a/b [1]*.PNG",
        "a/c::d#.tif",
        "a0.heic",
        "raw.CR2",
        "é/x.ppm.gz",
        ".a.jpg",
    ]
    assert names(tree(*images)) == sorted(images)


def test_other_files_are_listed_as_passed_over(tree):
    others = ["._a.jpg", ".DS_Store", "THUMBS.DB", "notes", "notes.txt", "video.mp4"]
    tree(*others, "@eaDir/a.jpg", "old/results.zarr/zarr.json", "old/masks/a.png", "store/zarr.json")
    root = tree("DICOMDIR", "scan", "scan.001", content=DICOM)
    os.mkfifo(f"{root}/pipe.jpg")
    assert names(root) == ["scan", "scan.001"]
    assert set(names(root, kind=PassedOver)) == {*others, "@eaDir", "DICOMDIR", "old", "pipe.jpg", "store"}


def test_a_damaged_dicom_file_still_gets_a_row(tree):
    assert names(tree("1.2.840.113619.2.55", "IM0001", content=b"")) == ["1.2.840.113619.2.55", "IM0001"]


def test_the_output_folder_is_not_entered_by_any_way(tree):
    root = tree("a.jpg", "out/masks/a.png")
    os.symlink("out/masks", f"{root}/shortcut")
    assert names(root, exclude=[f"{root}/./out/"]) == ["a.jpg"]
    with pytest.raises(FabcError, match="both input and output"):
        names(root, exclude=[root])


def test_links_are_followed_once_and_loops_not_at_all(tree):
    root = tree("in/a/1.jpg", "elsewhere/2.jpg", "private/3.jpg")
    links = {"a/loop": "..", "above": "..", "again": "a", "b": "../elsewhere", "c": "../elsewhere"}
    for link, target in (links | {"gone.jpg": "nothing", "self": "self"}).items():
        os.symlink(target, f"{root}/in/{link}")
    found = {row.name: row.error.partition(":")[0] for row in rows(f"{root}/in")}
    assert found == {"a/1.jpg": "", "b/2.jpg": "", "gone.jpg": "broken link", "self": "broken link"}


def test_a_folder_that_cannot_be_listed_gets_a_failed_row(tree, monkeypatch):
    root = tree("locked/a.jpg", "open/b.jpg")
    scandir = os.scandir

    def deny(url):
        if url.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(url)

    monkeypatch.setattr(os, "scandir", deny)
    assert [(row.name, row.error) for row in rows(root)] == [
        ("locked", "the folder cannot be listed: permission denied"),
        ("open/b.jpg", ""),
    ]


def test_folders_are_listed_as_they_are_reached(tree):
    root = tree("a/1.jpg", "b/2.jpg")
    stream = list_inputs([root])
    next(stream)
    tree("b/3.jpg")
    assert [found.name for found in stream] == ["b/2.jpg", "b/3.jpg"]


def test_files_of_one_size_and_time_that_swap_names_change_their_stamps(tree):
    root = tree("a.jpg", "b.jpg")
    for name in ("a.jpg", "b.jpg"):
        os.utime(f"{root}/{name}", (1, 1))
    before = rows(root)
    assert rows(root) == before
    for old, new in ("ac", "ba", "cb"):
        os.rename(f"{root}/{old}.jpg", f"{root}/{new}.jpg")
    assert all(old.stamp != new.stamp for old, new in zip(before, rows(root), strict=True))


def test_a_file_has_one_identity_however_it_is_reached(tree):
    root = tree("north/2021/a.jpg", "links/notes.txt")
    os.symlink("north/2021", f"{root}/year")
    os.symlink("../year/a.jpg", f"{root}/links/b.jpg")
    cells = ["year/a.jpg", "year/../2021/a.jpg", "links/b.jpg", "./north//2021\\a.jpg"]
    for number, cell in enumerate(cells):
        tree(f"{number}.csv", content=f"image\n{cell}\n".encode())
    inputs = ["north", "north/2021", "year", "year/a.jpg", "links", "0.csv", "1.csv", "2.csv", "3.csv"]
    found = rows(*(f"{root}/{path}" for path in inputs))
    assert [row.identity for row in found] == [files.identity(f"{root}/north/2021/a.jpg")] * len(inputs)
    assert [row.origin for row in found[3:5]] == [files.identity(f"{root}/3.csv"), ""]


def test_several_inputs_never_share_a_name(tree):
    root = tree("x/images/1.jpg", "y/images/1.jpg", "z/x/images/1.jpg", "p/2.jpg", "q/2.jpg", "q/3.jpg")
    inputs = [f"{root}/{path}" for path in ("x/images", "y/images", "z/x", "p/2.jpg", "q/2.jpg", "q/3.jpg")]
    expected = ["p/2.jpg", "q/2.jpg", "3.jpg", "x/images/1.jpg", "y/images/1.jpg", "z/x/images/1.jpg"]
    assert names(*inputs) == names(*inputs[::-1], inputs[0] + "/") == expected
    assert names(inputs[-1]) == ["3.jpg"]


@pytest.mark.parametrize("other", ["b", "*.png"])
def test_a_missing_input_stops_the_job_at_once(tree, other):
    root = tree("a/1.jpg")
    with pytest.raises(FabcError, match="no such file"):
        next(list_inputs([f"{root}/a", f"{root}/{other}"]))


def test_a_name_is_a_pattern_only_if_no_file_has_it(tree):
    root = tree("[x]/a1.jpg", "[x]/a2.jpg", "[x]/a[1].jpg", "[x]/b/a3.jpg") + "/[x]"
    assert names(f"{root}/a[1].jpg") == ["a[1].jpg"]
    assert names(f"{root}/a?.jpg") == ["a1.jpg", "a2.jpg"]
    assert names(f"{root}/**/a[23].jpg") == ["a2.jpg", "a3.jpg"]


def test_a_dataframe_is_a_manifest_in_the_working_directory(tree, monkeypatch):
    monkeypatch.chdir(tree("a.jpg", "b.jpg"))
    cells = {
        "Path": [Path("a.jpg"), "b.jpg"],
        "age": [61, None],
        "seen": pd.to_datetime(["2021-03-04", None]),
    }
    found = rows(pd.DataFrame(cells, pd.Index(["007", "8"], name="id")))
    assert [(row.name, row.error, row.columns) for row in found] == [
        ("a.jpg", "", {"id": "007", "age": "61", "seen": "2021-03-04"}),
        ("b.jpg", "", {"id": "8", "age": "", "seen": ""}),
    ]


def test_an_undecodable_name_is_escaped_and_its_file_still_found(tree):
    try:
        root = tree(os.fsdecode(b"caf\xe9.jpg"))
    except OSError:
        pytest.skip("this file system takes only valid names")
    (row,) = pickle.loads(pickle.dumps(rows(root)))
    assert (row.name, files.read_bytes(row.url)) == ("caf\\xe9.jpg", b"x")


def test_a_manifest_carries_its_columns_and_reports_its_gaps(tree):
    tree("photos/a.jpg")
    text = b"eye,file,id\nL,photos\\a.jpg,007\nL,photos\\a.jpg,007\nR,gone.jpg,007\nR,,008\n"
    manifest = tree("list.CSV", content=text) + "/list.CSV"
    assert [(row.name, row.columns, row.error) for row in rows(manifest)] == [
        ("gone.jpg", {"eye": "R", "id": "007"}, "no such file or folder"),
        ("photos\\a.jpg", {"eye": "L", "id": "007"}, ""),
    ]
    assert names(manifest, kind=PassedOver) == ["list.CSV, row 5", "list.CSV, row 3"]


def test_a_manifest_that_contradicts_itself_is_refused(tree):
    root = tree("list.csv", content=b"image,eye\na.jpg,L\nb.jpg,L\na.jpg,R\n")
    with pytest.raises(FabcError, match=r"rows 2 and 4 both name a\.jpg"):
        names(f"{root}/list.csv")


def test_urls_list_as_folders_do(tmp_path):
    contents = {"a b/c #1.jpg": b"1", "a[0].jpg": b"2", "d/scan": DICOM, "notes": b"text"}
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        for name, content in contents.items():
            fsspec.filesystem("memory").pipe_file(f"/listed/{name}", content)
            archive.writestr(name, content)
    del contents["notes"]
    for url in ("memory://listed/", f"zip://::{tmp_path}/archive.zip", tmp_path / "archive.zip"):
        assert {row.name: files.read_bytes(row.url) for row in rows(url)} == contents


def test_a_folder_too_large_to_sort_in_memory_lists_the_same(tree, monkeypatch):
    images = [f"{number}.jpg" for number in range(600)]
    root = tree(
        *images, "1/a.jpg", "é.jpg", *(f"old/{name}" for name in ("a.png", "b.png", "results.zarr/a"))
    )
    expected = list(list_inputs([root]))
    monkeypatch.setattr(walk, "SORTED_IN_MEMORY", 2)
    assert list(list_inputs([root])) == expected
    assert names(root) == sorted([*images, "1/a.jpg", "é.jpg"])


def test_a_long_manifest_is_read_in_blocks_that_remember_each_other(tree, monkeypatch):
    for module in (named, manifest):
        monkeypatch.setattr(module, "BLOCK_ROWS", 60)
    lines = ["image,eye", *(f"{number:03}.jpg,L" for number in range(200)), "./000.jpg,L", "001.jpg,R"]
    stream = list_inputs([tree("list.csv", content="\n".join(lines[:-1]).encode()) + "/list.csv"])
    assert [found for found in stream if isinstance(found, PassedOver)] == [
        ("list.csv, row 202", "repeats row 2")
    ]
    stream = list_inputs([tree("list.csv", content="\n".join(lines).encode()) + "/list.csv"])
    assert next(stream).name == "000.jpg"
    with pytest.raises(FabcError, match="rows 3 and 203"):
        list(stream)


@pytest.mark.parametrize("state", ["empty", "link to nothing", "all gone"])
def test_an_unmounted_archive_behind_a_manifest_stops_the_listing(tree, state):
    cells = [f"south/{number}/a.jpg" for number in range(3)]
    if state != "all gone":
        cells.append("north/a.jpg")
        south = Path(tree("north/a.jpg"), "south")
        south.mkdir() if state == "empty" else south.symlink_to("nothing")
    root = tree("list.csv", content="\n".join(["image", *cells]).encode())
    with pytest.raises(FabcError, match="mounted"):
        next(list_inputs([f"{root}/list.csv"]))


def test_mistyped_paths_and_an_emptied_folder_are_failed_rows(tree):
    wrong = ["north/typo.jpg", "p1/left.jpg", "p1/right.jpg", *(f"suoth/{number}.jpg" for number in range(9))]
    tree("north/a.jpg")
    root = tree("list.csv", content="\n".join(["image", "north/a.jpg", *wrong]).encode())
    os.mkdir(f"{root}/p1")
    assert [row.name for row in rows(f"{root}/list.csv") if row.error] == wrong
