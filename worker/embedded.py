"""The worker of the embedded mode. `serve` runs it in a process of its own."""

import signal
from contextlib import closing
from threading import Event

from core.store.settings import Settings
from core.store.store import Store
from worker.supervisor import Supervisor

POLL_SECONDS = 1.0  # only matters when a wake-up is lost


def run_embedded_worker(settings: Settings) -> None:
    """Runs one job at a time until SIGTERM or Ctrl-C, then drains."""
    store, draining = Store(settings), Event()

    def drain(*_: object) -> None:
        draining.set()
        store.pipe.ring()

    signal.signal(signal.SIGINT, drain)
    signal.signal(signal.SIGTERM, drain)
    with closing(Supervisor(store, draining.is_set)) as supervisor:
        supervisor.warm_up()
        with store.pipe.listening() as wait:
            while not draining.is_set():
                if not supervisor.run_next(settings.worker_queues):
                    wait(POLL_SECONDS)


def trainer_is_warm(store: Store) -> bool:
    """Whether the embedded worker of this data folder has begun to take jobs."""
    return store.pipe.has_listener()
