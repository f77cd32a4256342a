"""A real S3 server on loopback: SeaweedFS, with dummy keys and the bucket `eyes`."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import fsspec
import pytest

from tests.loopback import free_port, kill, wait_until

needs_seaweed = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not on PATH")


@contextmanager
def s3_clients(port):
    """Point every S3 client at a port on loopback, with dummy keys."""
    forget_clients = fsspec.get_filesystem_class("s3").clear_instance_cache
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("NO_PROXY", "127.0.0.1")
        forget_clients()
        try:
            yield
        finally:
            forget_clients()


@contextmanager
def s3_server(folder):
    """Yield the server's process, with the environment pointing every S3 client at it."""
    keys = {"accessKey": "dummy", "secretKey": "dummy"}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = ("master", "volume", "filer", "s3")
    ports = {f"{service}.port{kind}": free_port() for service in services for kind in ("", ".grpc")}
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=20", "-master.raftHashicorp"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with s3_clients(ports["s3.port"]):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=folder, start_new_session=True, **quiet)

        def is_ready():
            with suppress(Exception):
                fsspec.filesystem("s3").makedirs("eyes", exist_ok=True)
                # Large enough to make the bucket's volumes, which fails when several writes ask at once.
                return fsspec.filesystem("s3").pipe_file("eyes/ready", bytes(2**20))

        try:
            wait_until(is_ready)
            yield process
        finally:
            kill(process)
