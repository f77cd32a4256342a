import errno
import os

import pytest

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import Folder
from tests.seaweed import needs_seaweed, s3_server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("seaweed")):
        yield "s3://eyes"


@pytest.fixture(params=["disk", pytest.param("S3", marks=needs_seaweed)])
def folder(request, tmp_path):
    return Folder.at(
        tmp_path if request.param == "disk" else f"{request.getfixturevalue('s3')}/{tmp_path.name}"
    )


def contents(folder):
    return {key: folder.read(key) for key, _ in folder.stamps()}


def test_a_move_replaces_its_target_and_may_be_repeated(folder):
    for key in ("a [1].png", "b.png", "old/1", "old/c/2", "new/stale", "older/3"):
        folder.write(key, key.encode())
    for _ in range(2):
        folder.move("a [1].png", "b.png")
        folder.move("old", "new")
    assert contents(folder) == {
        "b.png": b"a [1].png",
        "new/1": b"old/1",
        "new/c/2": b"old/c/2",
        "older/3": b"older/3",
    }


@needs_seaweed
def test_a_move_that_was_cut_short_loses_nothing(s3, monkeypatch):
    folder, move = Folder(f"{s3}/cut"), Folder.move
    folder.write("old/1", b"1")
    folder.write("old/2", b"2")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(
            Folder, "move", lambda self, key, new: 1 / 0 if key == "old/2" else move(self, key, new)
        )
        folder.move("old", "new")
    folder.move("old", "new")
    assert contents(folder) == {"new/1": b"1", "new/2": b"2"}


def test_a_stamp_is_the_same_alone_and_in_a_listing_and_follows_the_content(folder):
    folder.write("masks/a/1.png", b"x")
    folder.write("masks2/1.png", b"x")
    first = folder.stamp("masks/a/1.png")
    assert list(folder.stamps("masks")) == [("masks/a/1.png", first)]
    folder.write("masks/a/1.png", b"y")
    assert first != folder.stamp("masks/a/1.png")
    assert (folder.stamp("none"), list(folder.stamps("none"))) == ("", [])


def test_a_file_that_is_being_written_appears_only_at_the_end(folder):
    with folder.writing("a.csv") as file:
        file.write(bytes(17 * 2**20))  # more than one part of an upload
        file.write(b"end")
        assert not folder.exists("a.csv")
    with pytest.raises(FabcError, match="lost"), folder.writing("a.csv"):
        raise OSError("lost")
    assert contents(folder) == {"a.csv": bytes(17 * 2**20) + b"end"}


def test_pruning_removes_only_empty_folders(tmp_path):
    folder = Folder.at(tmp_path)
    for key in ("a/b/c/1", "a/2"):
        folder.write(key, b"")
    folder.remove("a/b/c/1")
    folder.prune("a/b/c/1")
    assert folder.names("a") == ["2"]


def test_a_mount_without_hard_links_still_creates_a_file_once(tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "link", link)
    folder = Folder.at(tmp_path)
    assert [folder.create("lease", b"1"), folder.create("lease", b"2"), folder.read("lease")] == [
        True,
        False,
        b"1",
    ]


def test_deep_json_is_refused_by_name(tmp_path):
    (tmp_path / "state.json").write_text("[" * 200_000)
    with pytest.raises(FabcError, match=r"state\.json: its JSON is nested too deeply"):
        Folder.at(tmp_path).read_json("state.json")
