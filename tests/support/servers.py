"""The service as real processes, and the fixtures that share them for a whole test session."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from core.store.settings import ENV_PREFIX, Settings
from core.store.store import Store
from tests.support.backends import Postgres, Redis, SeaweedFS
from tests.support.processes import HOST, Process, free_port

SERVER = Path(sys.executable).with_name("ugprompt-server")


class Command(Process):
    """`ugprompt-server ...`, run in `folder` beside a user's own `core.py` and `app.py`."""

    def __init__(self, folder, arguments, variables=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        for decoy in ("core.py", "app.py", "worker.py"):
            (folder / decoy).write_text(f"raise SystemExit('The decoy {decoy} was imported')\n")
        # A trainer that gave way to every other test would hardly move.
        settings = {"data_dir": folder / "data", "trainer_niceness": 0} | settings
        self.settings = Settings(_env_prefix="NOT_THE_DEVELOPERS_", **settings)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith((ENV_PREFIX, "AWS_"))}
        environment = inherited | {"OMP_NUM_THREADS": "1"} | self.settings.environment()
        log = folder / f"{arguments[0]}.log"
        super().__init__([SERVER, *arguments], log, cwd=folder, env=environment | (variables or {}))

    def store(self):
        """The same database and files, for a test to look at or to add keys to."""
        return Store(self.settings)

    def trainer(self):
        for process in self.family():
            with suppress(psutil.Error):
                if "worker.child" in process.cmdline():
                    return process
        return None


class Service(Command):
    """`with Service(folder, max_nodes=10) as service:` takes any setting by its name."""

    def __init__(self, folder, workers=1, variables=None, **settings):
        port = free_port()
        arguments = ["serve", "--host", HOST, "--port", port, "--workers", workers]
        super().__init__(folder, arguments, variables, **settings)
        self.url = f"http://{HOST}:{port}"

    def client(self):
        key = self.settings.api_key
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def ready(self):
        with suppress(httpx.TransportError), self.client() as client:
            return client.get("/readyz").is_success


class Worker(Command):
    def __init__(self, folder, variables=None, **settings):
        super().__init__(folder, ["worker"], variables, **settings)


def pytest_configure():
    """A developer's own variables may name a real database or bucket."""
    for name in [name for name in os.environ if name.startswith((ENV_PREFIX, "AWS_"))]:
        del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def seaweedfs():
    with SeaweedFS() as server:
        yield server


@pytest.fixture(scope="session")
def embedded_service(tmp_path_factory):
    """Keyless, with SQLite and local files."""
    with Service(tmp_path_factory.mktemp("embedded")) as service:
        yield service


@pytest.fixture(scope="session")
def celery_service(tmp_path_factory, postgres, redis_server):
    """Keyless, with Postgres, Redis and one Celery worker, which is `.worker`."""
    folder = tmp_path_factory.mktemp("celery")
    urls = {"database_url": postgres.new_database(), "broker_url": redis_server.new_database()}
    with ExitStack() as stack:
        worker = stack.enter_context(Worker(folder, **urls))
        service = stack.enter_context(Service(folder, **urls))
        service.worker = worker
        yield service


@pytest.fixture(scope="session", params=["embedded", "celery"])
def service(request):
    """Runs the test once in each mode."""
    return request.getfixturevalue(f"{request.param}_service")


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """An empty, migrated store on each database."""
    on_postgres = request.param == "postgres"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    store = Store(Settings(data_dir=tmp_path / "data", database_url=url))
    store.database.migrate()
    yield store
    store.database.engine.dispose()
