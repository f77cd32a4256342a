"""Faults of one file and of its storage, from a web server and a stand-in for S3 on loopback."""

import threading
import zipfile
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from fabc_dask.errors import FabcError, ImageError
from fabc_dask.sources.listing import walk
from fabc_dask.sources.listing.inputs import PassedOver, Source, list_inputs
from fabc_dask.store import files
from tests.runtime.batch.fakes import run, traces, without_children
from tests.seaweed import s3_clients

KEYS = sorted(
    [
        *("/lead.jpg", "a//b.jpg", "a/b.jpg", "cold.jpg", "denied.jpg", "list.csv", "z.jpg"),
        *(f"old/masks/{number}.png" for number in range(5)),
        "old/results.zarr/zarr.json",
    ]
)


class Handler(BaseHTTPRequestHandler):
    """/eyes is a bucket, with keys that SeaweedFS cannot hold. /503,200/x gives those statuses in turn."""

    def do_GET(self):
        address = urlsplit(self.path)
        top, _, key = unquote(address.path)[1:].partition("/")
        query = dict(parse_qsl(address.query))
        if top != "eyes":
            statuses, turn = top.split(","), self.server.asked[address.path]
            self.server.asked[address.path] += 1
            return self.answer(int(statuses[min(turn, len(statuses) - 1)]), query.get("id", "picture"))
        if not key:
            keys = (key for key in KEYS if key.startswith(query.get("prefix", "")))
            objects = (f'<Contents><Key>{key}</Key><Size>1</Size><ETag>"1"</ETag></Contents>' for key in keys)
            return self.answer(200, f"<ListBucketResult>{''.join(objects)}</ListBucketResult>")
        if code := {"cold.jpg": "InvalidObjectState", "denied.jpg": "AccessDenied"}.get(key):
            return self.answer(403, f"<Error><Code>{code}</Code></Error>")
        if key not in KEYS:
            return self.answer(404, "<Error><Code>NoSuchKey</Code></Error>")
        return self.answer(200, "image\na//b.jpg\n./a/b.jpg\nold//masks/0.png" if key == "list.csv" else key)

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else text.encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    pytest.importorskip("s3fs")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, s3_clients(server.server_port):
        server.asked = Counter()
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(files, "RETRY_SECONDS", (0.001,) * 3)


def outcomes(*inputs):
    """What reading each source gives, or why it cannot be read."""

    def outcome(source):
        try:
            return source.error or files.read_bytes(source.url)
        except ImageError as error:
            return str(error)

    return {found.name: outcome(found) for found in list_inputs(inputs) if isinstance(found, Source)}


def manifest(tree, *urls):
    return (
        tree("list.csv", content="\n".join(["image", *(f'"{url}"' for url in urls)]).encode()) + "/list.csv"
    )


def test_a_refusal_fails_one_row_and_a_passing_fault_none(server, tree):
    paths = {"200": b"picture", "403": "the server refuses it (HTTP 403)", "404": files.MISSING}
    paths |= {"503,503,200,429,502,200": b"picture", "200,403": paths["403"]}
    expected = {f"{server}/{path}/a.jpg": outcome for path, outcome in paths.items()}
    assert outcomes(manifest(tree, *expected)) == expected


@pytest.mark.parametrize("statuses", ["503", "200,503", "401"])
def test_a_lasting_fault_stops_the_job_and_shows_no_secret(server, tree, statuses):
    url = f"{server}/{statuses}/b.jpg?sig=secret".replace("//", "//user:secret@")
    with pytest.raises(FabcError, match=f"b.jpg: the server answers HTTP {statuses[-3:]}") as caught:
        outcomes(manifest(tree, url))
    assert "secret" not in repr(caught.value)


@pytest.mark.parametrize("statuses", ["403", "200,503"])
def test_no_file_of_a_job_and_no_log_holds_a_signature(server, tree, tmp_path, caplog, statuses):
    listed = manifest(tree, f"{server}/{statuses}/c.jpg?id=7&sig=secret")
    with without_children(), suppress(FabcError):
        run(listed, tmp_path / "out")
    assert traces(tmp_path / "out" / "fabc-job" / "leases", f"HTTP {statuses[-3:]}")
    assert traces(tmp_path / "out", "secret") == []
    assert "secret" not in caplog.text


def test_addresses_differ_by_their_query_but_not_by_their_signature(server, tree):
    def listed(signature):
        return manifest(tree, *(f"{server}/200/wado?id={number}&{signature}" for number in (1, 2)))

    first = outcomes(listed("X-Amz-Signature=a&X-Amz-Date=1"))
    assert sorted(first.values()) == [b"1", b"2"]
    assert outcomes(listed("sv=1&se=2&sig=b")) == outcomes(listed("token=c")) == first
    sources = list(list_inputs([listed("token=c")]))
    assert [(source.identity, source.stamp) for source in sources] == [(name, "1:") for name in first]


def test_every_key_gets_a_row_and_one_in_glacier_fails_alone(server):
    found = outcomes("s3://eyes")
    assert "restore it" in found.pop("cold.jpg")
    assert found.pop("denied.jpg") == "permission denied"
    assert found == {key: key.encode() for key in ("/lead.jpg", "a//b.jpg", "a/b.jpg", "z.jpg")}
    assert list(outcomes("s3://eyes/list.csv").values()) == [b"a/b.jpg", b"a//b.jpg", b"old/masks/0.png"]


@pytest.mark.parametrize("batch", [1, 3, 8, 100])
def test_an_earlier_output_is_passed_over_wherever_a_batch_ends(server, monkeypatch, batch):
    monkeypatch.setattr(walk, "_REMOTE_BATCH", batch)
    old = [found for found in list_inputs(["s3://eyes"]) if found.name.startswith("old")]
    assert old == [PassedOver("old", "the output of an earlier job")]


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_bad_member_of_a_zip_fails_alone_and_the_index_is_read_once(tmp_path, monkeypatch, compression):
    path = tmp_path / "eyes [1].zip"
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name in ("a.jpg", "b/1.jpg", "b/2.jpg"):
            archive.writestr(name, name * 99)
    data = bytearray(path.read_bytes())
    data[archive.getinfo("b/1.jpg").header_offset + 40] ^= 0xFF
    path.write_bytes(data)
    opened, real = [], zipfile.ZipFile
    monkeypatch.setattr(
        zipfile, "ZipFile", lambda *args, **options: opened.append(1) or real(*args, **options)
    )
    found = outcomes(path)
    assert "damaged" in found.pop("b/1.jpg")
    assert found == {"a.jpg": b"a.jpg" * 99, "b/2.jpg": b"b/2.jpg" * 99}
    assert len(opened) == 1

    with real(path, "w") as archive:
        archive.writestr("a.jpg", "new")
    assert outcomes(path) == {"a.jpg": b"new"}


def test_a_zip_that_is_unmounted_during_a_job_fails_no_image(tmp_path):
    with zipfile.ZipFile(tmp_path / "eyes.zip", "w") as archive:
        archive.writestr("a.jpg", "x")
    (source,) = list_inputs([tmp_path / "eyes.zip"])
    (tmp_path / "eyes.zip").unlink()
    with pytest.raises(FabcError, match="mounted") as caught:
        files.read_bytes(source.url)
    assert caught.type is FabcError
