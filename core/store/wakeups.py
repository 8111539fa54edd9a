"""Tells idle workers to look at the queue. A lost wake-up only delays a job until the sweep."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from core.store.settings import Queue


class Wakeups(Protocol):
    def send(self, queue: Queue) -> None:
        """Never raises and never waits."""

    def top_up(self, queue: Queue, queued_jobs: int) -> None:
        """Sends as many as are missing."""


class PipeWakeups:
    """A named pipe that the embedded worker reads."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def send(self, queue: Queue) -> None:
        # No pipe, no reader or a full pipe: the worker is not waiting, and will look by itself.
        with suppress(OSError):
            pipe = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, b"!")
            finally:
                os.close(pipe)

    def top_up(self, queue: Queue, queued_jobs: int) -> None:
        self.send(queue)
