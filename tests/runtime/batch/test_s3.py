"""Input and output on a real S3 server on loopback."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import fsspec
import pytest
import zarr

from fabc_dask.errors import FabcError
from fabc_dask.imaging.fov import find_fov
from fabc_dask.jobs.export import export
from fabc_dask.jobs.ingest import ingest
from fabc_dask.jobs.remove import remove
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.store.dataset import open_dataset
from fabc_dask.store.folder import Folder
from fabc_dask.store.lease import WRITING, hold
from tests.loopback import kill, wait_until
from tests.phantom import draw_eye
from tests.runtime.batch.fakes import FakeModel, assert_complete, draw, draw_archive, run
from tests.runtime.batch.test_ingest import assert_holds, draw_set
from tests.seaweed import needs_seaweed, s3_server

pytestmark = needs_seaweed


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("seaweed")) as process:
        yield process


def upload(folder, url):
    fsspec.filesystem("s3").put(f"{folder}/", f"{url}/", recursive=True, batch_size=1)


def test_an_archive_is_segmented_and_resumed_by_etag(server, tmp_path):
    masks = draw_archive(tmp_path / "archive", 5) | {"9 [é].png": draw(tmp_path / "archive/9 [é].png")}
    upload(tmp_path / "archive", "s3://eyes/archive")
    run("s3://eyes/archive", "s3://eyes/out", cluster=Cluster(workers=1))
    with hold(Folder("s3://eyes/out"), WRITING, "segment"), pytest.raises(FabcError, match="another job"):
        run("s3://eyes/archive", "s3://eyes/out")
    masks["0/0000.png"] = draw(tmp_path / "archive/0/0000.png", 9)
    upload(tmp_path / "archive", "s3://eyes/archive")
    run("s3://eyes/archive", "s3://eyes/out", FakeModel(log=str(tmp_path / "log")))
    assert (tmp_path / "log").read_text() == "."
    assert_complete("s3://eyes/out", masks)
    remove("s3://eyes/out", "0/0000.png")
    del masks["0/0000.png"]
    assert_complete("s3://eyes/out", masks)
    assert not [key for key in fsspec.filesystem("s3").find("eyes/out") if "0000.png" in key]


def test_a_store_is_written_and_read(server, tmp_path):
    drawn = draw_set(tmp_path / "set", {"a": (120, 128), "b": (90, 100)})
    upload(tmp_path / "set", "s3://eyes/set")
    ingest("s3://eyes/set", "s3://eyes/set.zarr")
    assert_holds(open_dataset("s3://eyes/set.zarr"), drawn)


def test_a_file_in_parts_appears_whole_or_not_at_all(server):
    def broken():
        yield b"half"
        raise OSError("lost")

    folder = Folder("s3://eyes/parts")
    folder.write("a.csv", iter([b"one,", b"two"]))
    with pytest.raises(FabcError, match="lost"):
        folder.write("a.csv", broken())
    assert folder.read("a.csv") == b"one,two"


def test_an_image_is_exported_from_and_to_the_store(server, tmp_path):
    photograph, _, _ = draw_eye()  # An export shows only a retina.
    mask = (photograph[..., 1] < 100) & find_fov(photograph)
    (tmp_path / "one").mkdir()
    cv2.imwrite(tmp_path / "one/a.png", photograph[..., ::-1])
    upload(tmp_path / "one", "s3://eyes/one")
    run("s3://eyes/one", "s3://eyes/one-out", segments=True)
    [path] = export("s3://eyes/one-out", "a.png", "s3://eyes/exported")
    assert (zarr.open_array(f"{path}/labels/vessels/0", mode="r")[:] == mask).all()


def test_only_one_of_many_creates_a_file(server):
    folder = Folder("s3://eyes/race")
    with ThreadPoolExecutor(3) as pool:
        for key in map(str, range(2)):
            won = list(pool.map(folder.create, [key] * 3, [bytes([number]) for number in range(3)]))
            assert sum(won) == 1
            assert folder.read(key) == bytes([won.index(True)])


def test_a_store_that_goes_down_stops_the_job_and_fails_no_image(server, tmp_path, processes, monkeypatch):
    """This kills the server, so it comes last."""
    draw_archive(tmp_path / "archive", 12)
    upload(tmp_path / "archive", "s3://eyes/doomed")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    job = processes.segment("s3://eyes/doomed", tmp_path / "out", seconds=0.5)
    wait_until(lambda: list(tmp_path.glob("out/masks/*/*")))
    kill(server)
    assert "Could not connect" in job.communicate()[1]
    assert job.returncode == 2
    assert not any(b'"failed"' in record.read_bytes() for record in tmp_path.glob("out/fabc-job/results/*"))
