import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

# The workers of pytest-xdist supply the parallelism, and idle threads would spin on their cores.
for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
    os.environ.setdefault(threads, "1")
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
threadpool_limits(1)  # A plugin may have loaded NumPy already.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Dask makes many small objects, and each full collection would walk every imported library."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "FABC_DATA" not in os.environ:
        pytest.skip("FABC_DATA is not set")
    return Path(os.environ["FABC_DATA"]).resolve()


@pytest.fixture(scope="session")
def eyes(tmp_path_factory):
    """A store of eight drawn eyes: two a subject, six for training, and two with a second label."""
    from fabc_dask import ingest
    from tests.phantom import write_eyes

    folder = tmp_path_factory.mktemp("eyes")
    assert (ingest(write_eyes(folder), folder / "eyes.zarr")["status"] == "ok").all()
    return folder / "eyes.zarr"


@pytest.fixture(scope="session")
def drive(data, tmp_path_factory):
    """DRIVE, ingested."""
    from fabc_dask import ingest

    store = tmp_path_factory.mktemp("drive") / "drive.zarr"
    assert (ingest(data / "DRIVE", store)["status"] == "ok").all()
    return store


@pytest.fixture(scope="module")
def client():
    """The caller's own client, of two workers in this process."""
    from distributed import Client

    with Client(
        processes=False,
        protocol="tcp://",
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as started:
        yield started
