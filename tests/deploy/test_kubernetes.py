"""The Kubernetes job's script, run by a shell here."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml
from PIL import Image

import fabc_dask
from fabc_dask.errors import FabcError
from tests.loopback import ROOT, Processes, kill, wait_until
from tests.phantom import draw_eye


@pytest.fixture
def start(tmp_path):
    """Start the script with a command for `fabc`. Its pauses are noted in a file, and not waited for."""
    job = yaml.safe_load((ROOT / "deploy/kubernetes/daskjob.yaml").read_text())
    command, started = job["spec"]["job"]["spec"]["containers"][0]["command"], []
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}

    def start(fabc, *arguments):
        for name, body in {"fabc": fabc, "sleep": "echo $1 >> pauses"}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        started.append(
            subprocess.Popen([*command, *arguments], cwd=tmp_path, env=env, start_new_session=True)
        )
        return started[-1]

    yield start
    for process in started:
        kill(process)


@pytest.mark.parametrize(("status", "attempts"), [(0, 1), (1, 1), (2, 5)])
def test_only_a_job_that_could_not_run_is_tried_again(start, tmp_path, status, attempts):
    assert start(f"exit {status}").wait(20) == status
    assert len((tmp_path / "pauses").read_text().split()) == attempts


def test_a_cancelled_job_does_not_start_again(start, tmp_path):
    def cancel():
        with suppress(FabcError):
            return fabc_dask.cancel(tmp_path / "out") is None

    Image.fromarray(draw_eye()[0]).save(tmp_path / "a.png")
    with Processes(tmp_path) as processes:
        _, address = processes.scheduler()  # without workers, so the job waits
        fabc = f'PYTHONPATH="{ROOT}" "{sys.executable}" -m fabc_dask "$@"'
        job = start(fabc, "segment", "a.png", "--out", "out", "--scheduler", address)
        wait_until(cancel)
        assert job.wait(60) == 2
    assert (tmp_path / "pauses").read_text() == "0\n"
