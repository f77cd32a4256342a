import pytest

from tests.released.files import unpack


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The working directory, with the released files as if they had been written there."""
    monkeypatch.chdir(unpack(tmp_path))
    return tmp_path
