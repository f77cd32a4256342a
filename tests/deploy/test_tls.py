"""The certificate script, with real scheduler and worker processes on loopback."""

import csv
import subprocess
from types import SimpleNamespace

import pytest
import yaml
from PIL import Image

from tests.loopback import ROOT, Processes, free_port, wait_until
from tests.phantom import draw_eye

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


def make_certificates(folder):
    return subprocess.run([ROOT / "deploy/make-certificates.sh", folder], capture_output=True).returncode


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    tls = folder / "the clinic's keys"
    assert make_certificates(tls) == 0
    (folder / "eyes").mkdir()
    for seed in range(2):
        Image.fromarray(draw_eye(seed)[0]).save(folder / f"eyes/{seed}.png")
    member, port = {"DASK_CONFIG": str(tls / "dask.yaml")}, free_port()
    address = f"tls://127.0.0.1:{port}"
    with Processes(folder) as processes:

        def fabc(*arguments, env=member):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = processes.python("-m", "fabc_dask", *arguments, env=env, **pipes)
            output = process.communicate(timeout=120)[0]
            return process.returncode, output

        ready = ("--scheduler-file", folder / "ready.json")
        processes.python("-m", "dask", "scheduler", "--port", port, *ready, *LOOPBACK, env=member)
        processes.python("-m", "dask", "worker", address, "--nthreads", 1, *LOOPBACK, env=member)
        wait_until(ready[1].exists)
        yield SimpleNamespace(folder=folder, tls=tls, address=address, fabc=fabc)


def statuses(out):
    with open(out / "results.csv", encoding="utf-8-sig") as file:
        return [row["status"] for row in csv.DictReader(file)]


def test_a_member_can_segment(cluster):
    code, output = cluster.fabc("segment", "eyes", "--out", "direct", "--scheduler", cluster.address)
    assert code == 0, output
    assert statuses(cluster.folder / "direct") == ["ok", "ok"]


def test_a_submitted_job_finishes(cluster):
    (cluster.folder / "job.toml").write_text('[[step]]\ncommand = "segment"\ninputs = "eyes"\nout = "later"')
    code, output = cluster.fabc("submit", "job.toml", "--scheduler", cluster.address)
    assert code == 0, output
    wait_until((cluster.folder / "later/results.csv").exists)
    wait_until(lambda: "finished" in cluster.fabc("status", "later", env={})[1])
    assert statuses(cluster.folder / "later") == ["ok", "ok"]


@pytest.mark.parametrize("stranger", ["no certificate", "no TLS", "another cluster's certificate"])
def test_a_stranger_is_refused(cluster, tmp_path, stranger):
    address, env = cluster.address, {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    if stranger == "no TLS":
        address = address.replace("tls://", "tcp://")
    elif stranger != "no certificate":
        assert make_certificates(tmp_path / "tls") == 0
        env["DASK_CONFIG"] = str(tmp_path / "tls/dask.yaml")
        # It trusts the scheduler, so the refusal is the scheduler's.
        (tmp_path / "tls/ca.pem").write_bytes((cluster.tls / "ca.pem").read_bytes())
    code, output = cluster.fabc("segment", "eyes", "--out", tmp_path / "out", "--scheduler", address, env=env)
    assert code == 2
    assert f"Error: cannot reach the scheduler at {address}" in output
    assert ("no TLS certificate" in output) == (stranger == "no certificate")
    assert "Traceback" not in output
    assert not (tmp_path / "out/results.csv").exists()


def test_keys_are_private_and_never_replaced(tmp_path):
    tls = tmp_path / "tls"
    assert make_certificates(tls) == 0
    before = {file.name: file.read_bytes() for file in tls.iterdir()}
    assert set(before) == {".gitignore", "ca.pem", "member.pem", "member.key", "dask.yaml"}
    assert not any(path.stat().st_mode & 0o077 for path in [tls, *tls.iterdir()])
    assert make_certificates(tls) == 2
    assert {file.name: file.read_bytes() for file in tls.iterdir()} == before


def test_certificates_pass_the_strict_checks_of_python_3_13(tmp_path):
    assert make_certificates(tmp_path / "tls") == 0
    verify = ["openssl", "verify", "-x509_strict", "-CAfile", "ca.pem", "member.pem"]
    assert subprocess.run(verify, cwd=tmp_path / "tls").returncode == 0


def test_the_image_has_the_settings_that_the_script_writes(tmp_path):
    assert make_certificates(tmp_path / "tls") == 0
    written = (tmp_path / "tls/dask.yaml").read_text().replace(str(tmp_path), "/run")
    assert yaml.safe_load(written) == yaml.safe_load((ROOT / "deploy/dask.yaml").read_text())
