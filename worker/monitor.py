"""A running job's line to the outside: progress, saved epochs, and the order to stop."""

import logging
from collections.abc import Callable
from threading import Event
from typing import TypeVar

from core.methods.task import Monitor
from core.store.blobs import DamagedBlobError
from core.store.store import OUTAGES, Store
from core.store.tables import Job, Json
from worker.messages import Update

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
RETRY_SECONDS = 0.5


class StoppedError(Exception):
    """The job was cancelled, went to another worker, or is being handed back."""


class JobMonitor(Monitor):
    def __init__(self, store: Store, job: Job, send: Callable[[Update], None], stop: Event) -> None:
        self._store, self._job, self._send, self._stop = store, job, send, stop
        self.latest: Json = {"step": 0, "steps": 0, "losses": {}}

    def progress(self, step: int, steps: int, losses: dict[str, float]) -> None:
        if self._stop.is_set():
            raise StoppedError
        self.latest = {"step": step, "steps": steps, "losses": losses}
        self._send(Update({"progress": self.latest}))

    def save(self, state: bytes) -> None:
        try:
            self._send(Update({"state_blob": self._store.blobs.put(state)}))
        except OUTAGES as error:
            logger.warning("An epoch was not saved: %s", error)

    def restore(self) -> bytes | None:
        digest = self._job.state_blob
        try:
            return self.patiently(lambda: self._store.blobs.read(digest)) if digest else None
        except DamagedBlobError as error:
            logger.warning("Starting again from the first epoch: %s", error)
            return None

    def patiently(self, action: Callable[[], Result]) -> Result:
        """Waits out a database restart or a full disk, which are no fault of the job."""
        while True:
            try:
                return action()
            except OUTAGES as error:
                logger.warning("Waiting for the database or the storage: %s", error)
            if self._stop.wait(RETRY_SECONDS):
                raise StoppedError
