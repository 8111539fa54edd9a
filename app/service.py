"""What one API process holds, and the background loop that keeps it in step with the database."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from ctypes import c_longlong

from anyio import CapacityLimiter

from app.access import Keyring
from app.serving.catalog import Catalog
from app.serving.predictor import Predictor
from app.serving.traffic import TrafficLog
from core.store.store import Store
from core.store.sweeper import sweeping

logger = logging.getLogger(__name__)
REFRESH_SECONDS = 1.0
CONCURRENT_UPLOADS = 4  # being parsed, which takes memory; the others wait on disk


class Service:
    def __init__(self, store: Store, loopback_only: bool, last_change: c_longlong) -> None:
        self.store = store
        self.keyring = Keyring(store, loopback_only)
        self.catalog = Catalog(store, last_change)
        self.traffic = TrafficLog(store)
        self.predictor = Predictor(store.settings, self.catalog, self.traffic)
        self.uploads = CapacityLimiter(CONCURRENT_UPLOADS)
        self.draining: Callable[[], bool] = lambda: False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.keyring.refresh()
        chores = (self.keyring.refresh, self.catalog.refresh, self.traffic.flush)
        loops = [asyncio.create_task(_repeat(chore)) for chore in chores]
        with sweeping(self.store):
            yield
        for loop in loops:
            loop.cancel()
        await _attempt(self.traffic.flush)


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        await _attempt(chore)


async def _attempt(chore: Callable[[], Awaitable[None]]) -> None:
    """While the database is away, the process serves by what it last knew."""
    try:
        await chore()
    except Exception as error:
        logger.warning("%s failed: %s", chore.__qualname__, error)
