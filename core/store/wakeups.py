"""Tells idle workers to look at the queue. A lost wake-up only delays a job until the sweep."""

import os
import selectors
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from core.store.settings import Queue


class Wakeups(Protocol):
    def send(self, queue: Queue) -> None:
        """Never raises and never waits."""

    def top_up(self, queue: Queue, queued_jobs: int) -> None:
        """Sends as many as are missing."""


class PipeWakeups:
    """A named pipe, through which any API process reaches the embedded worker at once."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self, queue: Queue) -> None:
        self.ring()

    def top_up(self, queue: Queue, queued_jobs: int) -> None:
        """None are ever missing: the embedded worker also polls."""

    def ring(self) -> None:
        self._write(b"!")

    def has_listener(self) -> bool:
        return self._write(b"")

    @contextmanager
    def listening(self) -> Iterator[Callable[[float], None]]:
        """Yields a function that waits for a wake-up, for at most so many seconds."""
        with suppress(FileExistsError):
            os.mkfifo(self._path, 0o600)
        # Open for writing too, or the pipe would read as closed between two senders.
        with self._path.open("r+b", buffering=0) as pipe, selectors.PollSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            os.set_blocking(pipe.fileno(), False)

            def wait(seconds: float) -> None:
                selector.select(seconds)
                pipe.read()

            try:
                yield wait
            finally:
                self._path.unlink(missing_ok=True)

    def _write(self, data: bytes) -> bool:
        try:
            # Without a listener, opening fails at once.
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
                pipe.write(data)
        except OSError:
            return False
        return True
