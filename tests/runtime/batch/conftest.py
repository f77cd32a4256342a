import json
import subprocess

import pytest

from tests.loopback import Processes
from tests.runtime.batch.fakes import FakeModel, run, without_children


class Jobs(Processes):
    def segment(self, source, out, **options):
        arguments = ("-m", "tests.runtime.batch.fakes", source, out, json.dumps(options))
        return self.python(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.fixture
def processes(tmp_path_factory):
    with Jobs(tmp_path_factory.mktemp("processes")) as started:
        yield started


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def quick():
    with without_children():
        yield


@pytest.fixture
def calls(tmp_path):
    """Runs a job, and returns how many images reached the model."""
    log = tmp_path / "log"

    def count(inputs, out, **options):
        log.write_text("")
        run(inputs, out, FakeModel(log=str(log)), **options)
        return len(log.read_text())

    return count
