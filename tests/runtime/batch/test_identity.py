"""One row for each photograph, however its file is reached, and wherever it goes."""

import os
import shutil

import cv2
import numpy as np
import pytest
import xarray as xr

from fabc_dask.errors import FabcError
from fabc_dask.jobs import segment
from tests.runtime.batch.fakes import assert_complete, draw, draw_archive, read_table, run, traces

pytestmark = pytest.mark.usefixtures("quick")


def edit(path):
    """Change a mask as another program would, and return the file's bytes."""
    cv2.imwrite(path, 255 - cv2.imread(path, cv2.IMREAD_GRAYSCALE))
    return path.read_bytes()


def test_reaching_a_file_another_way_changes_nothing_in_its_row(archive, out, calls, tmp_path):
    north = archive / "north"
    draw_archive(north, 3)
    (archive / "list.csv").write_text("file,patient\nnorth/0/0000.png,7\n")
    calls([archive / "list.csv", north], out)
    before = read_table(out)
    (tmp_path / "link").symlink_to(north)
    (north / "alias.png").symlink_to(north / "1/0001.png")
    (archive / "list.csv").write_text("file,patient\n../link/./1/../0/0000.png,7\n")
    ways = [north, north / "1", archive, tmp_path / "link", archive / "list.csv", north / "2/0002.png"]
    for inputs in [*ways, ways]:
        assert calls(inputs, out) == 0
        assert read_table(out).equals(before)
    assert len(before) == 3


def test_another_photograph_of_the_same_name_size_and_time_gets_a_row_of_its_own(archive, out):
    for grey, folder in ((90, "north"), (110, "south")):
        (archive / folder).mkdir(parents=True)
        cv2.imwrite(archive / folder / "a.bmp", np.full((40, 40, 3), grey, np.uint8))
        os.utime(archive / folder / "a.bmp", (0, 0))
        run(archive / folder, out)
    assert_complete(out, {"a.bmp": np.ones((40, 40), bool), "south/a.bmp": np.zeros((40, 40), bool)})


def test_a_copy_of_a_whole_project_goes_on_with_its_own_photographs(archive, out, calls, tmp_path_factory):
    masks = draw_archive(archive, 3)
    calls(archive, out)
    copy = shutil.copytree(out.parent, tmp_path_factory.mktemp("elsewhere") / "project")
    assert calls(copy / "archive", copy / "out") == 0
    assert_complete(copy / "out", masks)


def test_results_and_edits_follow_a_renamed_file(archive, out, calls):
    masks = draw_archive(archive, 3)
    calls(archive, out)
    edited = edit(out / "masks/0/0000.png.png")
    (archive / "0/0000.png").rename(archive / "first.png")
    (archive / "1").rename(archive / "one")
    assert calls(archive, out) == 0
    assert list(read_table(out).index) == ["first.png", "one/0001.png", "2/0002.png"]
    assert (out / "masks/first.png.png").read_bytes() == edited
    assert np.array_equal(cv2.imread(out / "masks/one/0001.png.png", -1) > 0, masks["1/0001.png"])
    assert traces(out, "0000.png", "1/0001") == []


def test_a_moved_archive_is_not_done_again_nor_read_if_it_was_only_renamed(archive, out, calls, monkeypatch):
    masks = draw_archive(archive, 6)
    calls(archive, out)
    moved = archive.rename(archive.with_name("mounted elsewhere"))
    with monkeypatch.context() as patch:
        patch.setattr(segment, "read_row", None)
        run(moved, out)
    copied = shutil.copytree(moved, archive.with_name("new times"), copy_function=shutil.copyfile)
    shutil.rmtree(moved)
    masks["0/0000.png"] = draw(copied / "0/0000.png", 9)
    assert calls(copied, out) == 1
    assert_complete(out, masks)


def test_files_of_one_size_and_time_that_swap_names_keep_their_own_results(archive, out, calls):
    archive.mkdir()
    for grey, name in ((90, "a.bmp"), (110, "b.bmp")):
        cv2.imwrite(archive / name, np.full((40, 40, 3), grey, np.uint8))
        os.utime(archive / name, (0, 0))
    calls(archive, out)
    for old, new in ("ac", "ba", "cb"):
        (archive / f"{old}.bmp").rename(archive / f"{new}.bmp")
    assert calls(archive, out) == 0
    assert_complete(out, {"b.bmp": np.ones((40, 40), bool), "a.bmp": np.zeros((40, 40), bool)})


def test_a_file_moved_over_another_takes_its_place_and_no_edit_is_lost(archive, out):
    masks = {name: draw(archive / name, seed) for seed, name in enumerate(("a.png", "b.png"))}
    run(archive, out)
    edited = edit(out / "masks/a.png.png")
    (archive / "b.png").replace(archive / "a.png")
    run(archive, out)
    assert_complete(out, {"a.png": masks["b.png"]})
    assert [path.read_bytes() for path in out.glob("set-aside/a.png.edits/*")] == [edited]


def test_a_copy_names_the_first_row_with_its_pixels(archive, out):
    draw(archive / "m.png")
    run(archive, out)
    shutil.copy2(archive / "m.png", archive / "a.png")
    cv2.imwrite(archive / "z.bmp", cv2.imread(archive / "m.png"))
    run(archive, out)
    assert read_table(out)["duplicate_of"].to_dict() == {"m.png": "", "a.png": "m.png", "z.bmp": "m.png"}


def test_a_corrected_manifest_leaves_no_failed_row_and_no_column_behind(archive, out):
    masks = {name: draw(archive / name, seed) for seed, name in enumerate(("a.png", "b.png", "c.png"))}
    manifest = archive / "list.csv"
    manifest.write_text("file,patient,surname\na.png,1,Quux\nbb.png,2,Quux\nc.png,3,Quux\n")
    assert list(run(manifest, out)["status"]) == ["ok", "failed", "ok"]
    manifest.write_text("file,patient\na.png,1\nb.png,2\n")
    run(manifest, out)
    assert_complete(out, masks)
    assert read_table(out)["patient"].to_dict() == {"a.png": "1", "c.png": "3", "b.png": "2"}
    assert "surname" not in xr.open_zarr(out / "results.zarr")
    assert traces(out, "Quux", "surname") == []


def test_two_manifests_add_to_a_row_unless_they_disagree(archive, out):
    draw(archive / "a.png")
    lists = [archive / "one.csv", archive / "two.csv"]
    lists[0].write_text("file,patient\na.png,1\n")
    lists[1].write_text("file,eye\n./a.png,L\n")
    assert run(lists, out)[["patient", "eye"]].values.tolist() == [["1", "L"]]
    lists[1].write_text("file,patient\n./a.png,2\n")
    with pytest.raises(FabcError, match="different cells under 'patient'"):
        run(lists, out)


def test_a_report_among_the_photographs_is_passed_over_and_read_once(archive, out, monkeypatch):
    from fabc_dask.errors import NotAnImageError

    masks, reads, read_row = {"b.png": draw(archive / "b.png")}, [], segment.read_row
    (archive / "a.dcm").write_bytes(b"report")

    def read(row):
        reads.append(row["name"])
        if row["name"] == "a.dcm":
            raise NotAnImageError("a report")
        return read_row(row)

    monkeypatch.setattr(segment, "read_row", read)
    for _ in range(2):
        assert list(run(archive, out)["source"]) == ["b.png"]
        assert '"a.dcm","a report"' in (out / "passed_over.csv").read_text()
    assert reads == ["a.dcm", "b.png"]
    assert_complete(out, masks)
