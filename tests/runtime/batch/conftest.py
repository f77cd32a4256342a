import json
import subprocess

import pytest

from tests.loopback import Processes


class Jobs(Processes):
    def segment(self, source, out, **options):
        arguments = ("-m", "tests.runtime.batch.fakes", source, out, json.dumps(options))
        return self.python(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.fixture
def processes(tmp_path_factory):
    with Jobs(tmp_path_factory.mktemp("processes")) as started:
        yield started
