"""The SLURM recipe's refusals, with stand-ins for SLURM's commands."""

import os
import subprocess
import sys

import pytest

from tests.loopback import ROOT

pytest.importorskip("dask_jobqueue")

QUICKLY = "import slurm; slurm.POLL_SECONDS = 1; slurm.main()"


@pytest.mark.parametrize(
    ("sbatch", "cause"),
    [
        ("echo invalid partition >&2; exit 1", "invalid partition"),
        ("echo Submitted batch job 7", "fabc-logs"),
    ],
    ids=["refused", "ended at once"],
)
def test_jobs_that_give_no_worker_stop_the_run_and_leave_no_key(tmp_path, sbatch, cause):
    for name, body in {"sbatch": sbatch, "squeue": "", "scancel": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "job.toml").write_text('[[step]]\ncommand = "segment"\ninputs = "eyes"\nout = "out"')
    env = {
        **os.environ,
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "deploy", ROOT])),
    }
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    command = [sys.executable, "-c", QUICKLY, "job.toml", "--interface", loopback]
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2
    assert cause in ended.stderr
    assert "Traceback" not in ended.stderr
    assert not list((tmp_path / "fabc-logs").iterdir())
