"""The repairs that every API process makes in the background."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from core.store import queue
from core.store.orphans import collect_orphans
from core.store.store import Store

logger = logging.getLogger(__name__)
SWEEP_SECONDS = 2.0
COLLECT_SECONDS = 600.0


class Sweeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reachable_since = self._answered_at = time.time()

    def sweep(self) -> None:
        """Requeues expired leases and replaces lost wake-ups."""
        try:
            self._repair_queue()
        except Exception as error:
            self._reachable_since = time.time()
            logger.warning("The sweep failed and will be repeated: %s", error)

    def collect(self) -> None:
        try:
            if count := collect_orphans(self._store):
                logger.info("Collected %d orphaned files", count)
        except Exception as error:
            logger.warning("Orphaned files were not collected: %s", error)

    def _repair_queue(self) -> None:
        with self._store.database.read() as session:
            depths = queue.depths(session)
        now, lease = time.time(), self._store.settings.lease_seconds
        if now - self._answered_at > lease / 2:  # a frozen database, or a machine that slept
            self._reachable_since = now
        self._answered_at = now
        # No worker could renew a lease while the database was away, so each gets time to.
        settled = now - self._reachable_since > lease
        if settled and any(status == "running" for _, status in depths):
            for job_id in queue.requeue_expired(self._store):
                logger.warning("A lease expired", extra={"job_id": job_id})
        for (name, status), count in depths.items():
            if status == "queued":
                self._store.wakeups.top_up(name, count)


@contextmanager
def sweeping(store: Store) -> Iterator[None]:
    sweeper, stopped, settings = Sweeper(store), Event(), store.settings

    def repeat(action: Callable[[], None], seconds: float) -> None:
        while not stopped.wait(seconds):
            action()

    for timetable in (
        (sweeper.sweep, min(SWEEP_SECONDS, settings.lease_seconds / 4)),
        (sweeper.collect, min(COLLECT_SECONDS, settings.orphan_seconds)),
    ):
        Thread(target=repeat, args=timetable, name="sweeper", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
