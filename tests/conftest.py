import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "FABC_DATA" not in os.environ:
        pytest.skip("FABC_DATA is not set")
    return Path(os.environ["FABC_DATA"]).resolve()
