import pytest


@pytest.fixture
def tree(tmp_path):
    """Create files by relative path, and return the folder that holds them."""

    def tree(*names, content=b"x"):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return str(tmp_path)

    return tree
