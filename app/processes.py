"""Forked children that are started again when they die, and that die with their parent."""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from threading import Thread

logger = logging.getLogger(__name__)
RESTART_PAUSE_SECONDS = 0.5


class Children:
    """The parent must hold no threads and no database connections: a fork copies neither safely."""

    def __init__(self) -> None:
        self._running: dict[BaseProcess, Callable[[], None]] = {}

    def start(self, name: str, work: Callable[[], None]) -> None:
        """`work` gets SIGTERM when it is to drain."""
        process = multiprocessing.get_context("fork").Process(target=_run, args=[work], name=name)
        process.start()
        self._running[process] = work

    def keep_running(self) -> None:
        while True:
            wait([process.sentinel for process in self._running])
            time.sleep(RESTART_PAUSE_SECONDS)
            for process in [process for process in self._running if not process.is_alive()]:
                logger.error("The %s process ended with %s", process.name, process.exitcode)
                self.start(process.name, self._running.pop(process))

    def stop(self, grace_seconds: float) -> None:
        deadline = time.monotonic() + grace_seconds
        try:
            for process in self._running:
                process.terminate()
            for process in self._running:
                process.join(max(deadline - time.monotonic(), 0))
        finally:  # a second signal ends the wait
            for process in self._running:
                process.kill()


@contextmanager
def children(grace_seconds: float) -> Iterator[Children]:
    """SIGTERM or Ctrl-C leaves the block, and gives the children time to drain."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    group = Children()
    try:
        yield group
    except KeyboardInterrupt:
        logger.info("Draining")
    finally:
        group.stop(grace_seconds)


def _run(work: Callable[[], None]) -> None:
    Thread(target=_die_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        work()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
