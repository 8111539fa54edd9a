"""An embedded service that lasts as long as the demo."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

START_SECONDS = 300


class TemporaryService:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        # The user's settings may name a real database, which the demo must leave alone.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("UGPROMPT_")}
        command = [sys.executable, "-P", "-m", "app", "serve", "--workers=1", f"--port={port}"]
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment | {"UGPROMPT_LOG_LEVEL": "WARNING"}
        )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.get(f"{self.url}/readyz", trust_env=False).is_success:
                    return
            time.sleep(0.2)
        sys.exit("The demo's service did not start.")


@contextmanager
def temporary_service() -> Iterator[TemporaryService]:
    with TemporaryDirectory(prefix="ugprompt-demo-") as folder:
        service = TemporaryService(Path(folder))
        try:
            yield service
        finally:
            service.process.terminate()
            service.process.wait()
