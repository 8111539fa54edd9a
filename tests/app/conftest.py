import pytest

from tests.support.api import adapt
from tests.support.servers import Service


@pytest.fixture(scope="session")
def api(service):
    """A client of the keyless service, once in each mode."""
    with service.client() as client:
        yield client


@pytest.fixture(scope="session")
def adapted(api):
    """A finished job that tests share, so they must not delete its parts."""
    return adapt(api)


@pytest.fixture(scope="session")
def keyed_service(tmp_path_factory):
    """Two API processes, a key, and limits that a small input can pass."""
    limits = {
        "max_upload_bytes": 1_000_000,
        "max_unpacked_bytes": 2_000_000,
        "max_predict_bytes": 800_000,
        "max_graphs": 100,
        "max_nodes": 2000,
        "max_edges": 5000,
        "max_features": 50,
        "max_queued_jobs": 2,
        "max_waiting_predictions": 4,
    }
    folder = tmp_path_factory.mktemp("keyed")
    with Service(folder, workers=2, api_key="the-key", **limits) as service:
        yield service


@pytest.fixture(scope="session")
def owner(keyed_service):
    """A client of `keyed_service` in the default project."""
    with keyed_service.client() as client:
        yield client


@pytest.fixture(scope="session")
def owned(owner):
    return adapt(owner)
