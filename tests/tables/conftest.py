import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes, and returns the file's path."""

    def save(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
