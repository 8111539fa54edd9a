import pytest

from core.graphs import GraphLimits, ReadOptions, read_graphs


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as an upload with this name."""

    def read(name, content, limits=None, **options):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graphs(path, name, ReadOptions(**options), limits or GraphLimits())

    return read
