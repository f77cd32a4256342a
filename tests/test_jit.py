import os
import subprocess
import sys

from tests.loopback import ROOT

FULL_DISK = """
import resource, signal
from fabc_dask.jit import kernel

@kernel
def twice(number):
    return 2 * number

@kernel
def four_times(number):
    return twice(twice(number))

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(four_times(3))
"""


def test_a_kernel_runs_when_its_cache_folder_is_full(tmp_path):
    (tmp_path / "script.py").write_text(FULL_DISK)
    env = {**os.environ, "PYTHONPATH": str(ROOT), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], env=env, text=True) == "12\n"
    assert not list(tmp_path.glob("cache/**/*.nbc"))
