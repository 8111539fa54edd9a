"""The database, the files and the wake-ups that one set of settings names."""

from datetime import timedelta
from functools import cached_property

from obstore.exceptions import BaseError as StorageError
from obstore.store import LocalStore, ObjectStore, from_url
from sqlalchemy import URL, exc

from core.store.blobs import Blobs
from core.store.database import Database
from core.store.settings import Settings
from core.store.wakeups import PipeWakeups, Wakeups

# What a database or storage raises while it is away or full. The same call may work later.
OUTAGES = (exc.OperationalError, exc.InternalError, exc.TimeoutError, StorageError, OSError)


class Store:
    """One a process, shared by its threads. It connects on first use."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        folder = settings.data_dir.resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch = folder / "tmp"  # for uploads and downloads; the sweep clears leftovers
        self.scratch.mkdir(exist_ok=True)
        self.pipe = PipeWakeups(folder / "wakeups")
        self.database = Database(
            settings.database_url or URL.create("sqlite", database=str(folder / "ugprompt.db"))
        )
        storage = (
            _storage_at(settings.storage_url)
            if settings.storage_url
            else LocalStore(folder / "blobs", mkdir=True)
        )
        self.blobs = Blobs(storage, self.database, self.scratch)

    @cached_property
    def wakeups(self) -> Wakeups:
        if not self.settings.broker_url:
            return self.pipe
        from core.store.broker import CeleryWakeups  # the embedded mode never imports Celery

        return CeleryWakeups(self.settings.broker_url)


def _storage_at(url: str) -> ObjectStore:
    if url.startswith("file:"):
        return LocalStore.from_url(url, mkdir=True)
    return from_url(
        url,
        client_options={
            "allow_http": True,  # only where AWS_ENDPOINT_URL itself says http://
            "timeout": timedelta(hours=1),  # it covers a whole download
            "read_timeout": timedelta(seconds=30),
        },
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=15)},
    )
