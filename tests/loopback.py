"""Real scheduler and worker processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill(process):
    """Kill a process and its group, as pre-emption does."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Processes:
    """Starts Python processes in `folder`, each in a group of its own, and kills them all on exit."""

    def __init__(self, folder):
        self.folder, self.started = Path(folder), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            kill(process)

    def python(self, *arguments, env=None, **options):
        options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        env = {**os.environ, "PYTHONPATH": path, "DASK_TEMPORARY_DIRECTORY": str(self.folder), **(env or {})}
        command = [sys.executable, *map(str, arguments)]
        self.started.append(subprocess.Popen(command, env=env, text=True, start_new_session=True, **options))
        return self.started[-1]

    def scheduler(self, env=None):
        """Return the process and its address."""
        address = f"tcp://127.0.0.1:{free_port()}"
        file = self.folder / f"scheduler-{len(self.started)}.json"
        options = ("--host", address, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file)
        process = self.python("-m", "distributed.cli.dask_scheduler", *options, "--no-dashboard", env=env)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        return process, json.loads(file.read_text())["address"]

    def worker(self, address, *, nanny=False, env=None):
        options = (
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-dashboard",
            "--nthreads",
            1,
        )
        care = "--nanny" if nanny else "--no-nanny"
        return self.python("-m", "distributed.cli.dask_worker", address, *options, care, env=env)
