"""Inputs on a real S3-compatible server: SeaweedFS on loopback."""

from collections import Counter

import fsspec
import imagecodecs
import numpy as np
import pytest

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.datasets.entries import find_entries
from fabc_dask.sources.decode.photograph import read_photograph
from fabc_dask.sources.listing.inputs import Source, list_inputs
from tests.phantom import draw_eye
from tests.seaweed import needs_seaweed, s3_server

s3fs = pytest.importorskip("s3fs")
pytestmark = needs_seaweed

EYE = draw_eye()[0]
ODD = ["a::b/c #1.png", "a[0]*?.png", "no extension", "Zürich/é +%20.png"]
MANY = [f"patient {number:04}/left.png" for number in range(1010)]  # more than one page of a listing


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("seaweed")):
        filesystem = fsspec.filesystem("s3")
        # One at a time: SeaweedFS drops its own connections under a burst of uploads.
        filesystem.pipe({f"eyes/many/{name}": b"x" for name in MANY}, batch_size=1)
        for name in [*ODD, "out/masks/a.png", "old/results.zarr/zarr.json", "old/masks/a.png"]:
            filesystem.pipe_file(f"eyes/odd/{name}", imagecodecs.png_encode(EYE))
        yield filesystem


@pytest.fixture
def requests(s3, monkeypatch):
    counts, call = Counter(), s3fs.S3FileSystem._call_s3

    async def counted(self, method, *arguments, **options):
        counts[method] += 1
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    monkeypatch.setattr(s3fs.S3FileSystem, "call_s3", fsspec.asyn.sync_wrapper(counted))
    return counts


def rows(url, **options):
    return {found.name: found for found in list_inputs([url], **options) if isinstance(found, Source)}


def test_keys_are_literal_and_output_is_not_input(s3):
    found = rows("s3://eyes/odd/", exclude=["s3://eyes/odd/out"])
    assert list(found) == sorted(ODD)
    for row in found.values():
        np.testing.assert_array_equal(read_photograph(row.url), EYE)
    assert len(rows("s3://eyes")) == len(MANY) + len(ODD) + 1
    assert len(find_entries("s3://eyes/many").entries) == len(MANY)


def test_a_folder_or_manifest_costs_a_listing_and_not_a_request_a_file(s3, requests):
    s3.pipe_file(
        "eyes/list.csv", "\n".join(["image", "many/gone.png", *(f"many/{name}" for name in MANY)]).encode()
    )
    listed, named = rows("s3://eyes/many"), rows("s3://eyes/list.csv")
    assert requests["list_objects_v2"] >= 4
    assert requests.total() < 20
    assert list(listed) == MANY
    assert named.pop("many/gone.png").error == "no such file or folder"
    assert [row.stamp for row in named.values()] == [row.stamp for row in listed.values()]


def test_the_stamp_follows_the_content_however_the_file_is_named(s3):
    url, stamps = "s3://eyes/many/" + MANY[0], []
    for content in (b"y", b"x"):
        s3.pipe_file(url, content)
        stamps.append(rows(url)["left.png"].stamp)
    assert stamps[0] != stamps[1] == rows("s3://eyes/many")[MANY[0]].stamp


def test_a_missing_key_fails_an_image_but_a_missing_bucket_or_wrong_keys_do_not(s3, monkeypatch):
    with pytest.raises(ImageError, match="no such file"):
        read_photograph("s3://eyes/gone.png")
    with pytest.raises(FabcError, match=r"cannot read .*bucket"):
        read_photograph("s3://gone/a.png")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"key": "dummy", "secret": "wrong"})
    with pytest.raises(FabcError, match="cannot read"):
        read_photograph("s3://eyes/odd/no extension")
