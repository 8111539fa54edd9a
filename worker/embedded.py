"""The worker of the embedded mode, a child process of `serve`: `python -m worker.embedded PID`."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Event, Thread

from core.store import logs
from core.store.settings import Settings
from core.store.store import Store
from worker.supervisor import Supervisor
from worker.trainer import start_module

logger = logging.getLogger("worker.embedded")
POLL_SECONDS = 1.0  # only matters when a wake-up is lost
WATCH_SECONDS = 0.2


@contextmanager
def embedded_worker(settings: Settings) -> Iterator[None]:
    """Keeps a worker running while the block lasts, and drains it on leaving."""
    leaving = Event()

    def keep(process: subprocess.Popen[bytes]) -> None:
        while not leaving.wait(WATCH_SECONDS):
            if process.poll() is not None:
                logger.warning("The worker ended with status %s", process.returncode)
                process = start()
        process.terminate()
        process.wait()

    def start() -> subprocess.Popen[bytes]:
        return start_module("worker.embedded", os.getpid(), settings)

    keeper = Thread(target=keep, args=(start(),), name="worker-keeper", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        leaving.set()
        keeper.join()


def trainer_is_warm(store: Store) -> bool:
    """Whether the embedded worker of this data folder has begun to take jobs."""
    return store.pipe.has_listener()


def main() -> None:
    store, draining = Store(Settings()), Event()
    logs.configure_logging(store.settings.log_level)

    def drain(*_: object) -> None:
        draining.set()
        store.pipe.ring()

    signal.signal(signal.SIGINT, drain)
    signal.signal(signal.SIGTERM, drain)
    Thread(target=_die_with, args=(int(sys.argv[1]),), daemon=True).start()
    with closing(Supervisor(store, draining.is_set)) as supervisor:
        supervisor.warm_up()
        with store.pipe.listening() as wait:
            while not draining.is_set():
                if not supervisor.run_next(store.settings.worker_queues):
                    wait(POLL_SECONDS)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(WATCH_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
