"""The supervisor's handle on the child process that trains. It stays warm between jobs."""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe

import psutil

from core.store.settings import Settings
from core.store.tables import Job
from worker.allocator import HUGE_PAGES
from worker.messages import Failure, Idle, Stop, Update


class TrainerDiedError(Exception):
    pass


class Trainer:
    def __init__(self, settings: Settings) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # Celery's pool processes may not start multiprocessing's. -P keeps a `core.py` in
            # the working directory from shadowing ours.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "worker.child", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=HUGE_PAGES | os.environ | settings.environment(),
            )
        self._usage = psutil.Process(self._process.pid)
        self.warm_bytes: int | None = None  # its memory before the first job

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def resident_bytes(self) -> int:
        try:
            return self._usage.memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def is_warm(self, wait_seconds: float) -> bool:
        if self.warm_bytes is None and self.receive(wait_seconds):
            self.warm_bytes = self.resident_bytes()
        return self.warm_bytes is not None

    def send(self, order: Job | Stop) -> None:
        with suppress(OSError):  # `receive` reports a dead trainer
            self._connection.send(order)

    def receive(self, wait_seconds: float) -> Idle | Failure | Update | None:
        try:
            return self._connection.recv() if self._connection.poll(wait_seconds) else None
        except (EOFError, OSError):
            self.kill()
            status = self._process.returncode
            hint = " A machine that runs out of memory does that." if status == -9 else ""
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise TrainerDiedError(f"The trainer {ending}.{hint}") from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
