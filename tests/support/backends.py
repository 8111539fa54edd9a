"""Real Postgres, Redis and SeaweedFS. Each listens on loopback only."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
import redis
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.processes import HOST, Process, free_port


def program(name):
    """Its path, or a skip. Debian keeps Postgres's server programs off the PATH."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(
        f"{name} is not installed; .ci/servers installs it"
    )


class Backend(Process):
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ugprompt-test-"))
        self.port = free_port()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Backend):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    def __init__(self):
        initdb, postgres = program("initdb"), program("postgres")
        super().__init__()
        options = {"cwd": self.folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            options["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        setup = [initdb, "data", "--username=ugprompt", "--auth=trust", "--no-sync", "-E", "UTF8"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        command = [postgres, "-D", "data", "-h", HOST, "-p", self.port, "-k", ""]
        Process.__init__(self, command, self.folder / "log", **options)

    def url(self, database="postgres"):
        return f"postgresql://ugprompt@{HOST}:{self.port}/{database}"

    def new_database(self, name=None):
        name = name or f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def ready(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(Backend):
    def __init__(self):
        server = program("redis-server")
        super().__init__()
        command = [server, "--bind", HOST, "--port", self.port, "--save", "", "--databases", 256]
        Process.__init__(self, command, self.folder / "log", cwd=self.folder)
        self.client = redis.Redis(HOST, self.port, retry=None)
        self._databases = iter(range(256))

    def new_database(self):
        return f"redis://{HOST}:{self.port}/{next(self._databases)}"

    def ready(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False


class SeaweedFS(Backend):
    stop_signal = signal.SIGKILL  # its graceful stop takes many seconds

    def __init__(self):
        weed = program("weed")
        super().__init__()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(8),
            "AWS_REGION": "us-east-1",
        }
        self._filer_port = free_port()
        flags = {
            "dir": ".",
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # elects itself sooner
            "master.volumeSizeLimitMB": 256,
            "volume.max": 64,
            "s3": "true",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.port": self._filer_port,
            "filer.localSocket": "filer.sock",
            "master.port": free_port(),
            "volume.port": free_port(),
        } | {f"{part}.port.grpc": free_port() for part in ("master", "volume", "filer", "s3")}
        command = [weed, "server", *(f"-{flag}={value}" for flag, value in flags.items())]
        # It takes its one S3 account from the same variables as its clients.
        Process.__init__(self, command, self.folder / "log", cwd=self.folder, env=self.variables)

    def new_storage(self):
        return f"s3://ugprompt/{secrets.token_hex(4)}"

    def ready(self):
        settings = {name.lower(): value for name, value in self.variables.items()}
        bucket = S3Store(
            "ugprompt",
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
            config=settings,
        )
        try:
            bucket.put("ready", b"yes")  # an administrator's first write makes the bucket
        except (BaseError, FileNotFoundError):
            return False
        return True
