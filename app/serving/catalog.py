"""What this process has loaded for predictions, and when it must let go of it."""

import asyncio
import time
from collections.abc import Callable
from ctypes import c_longlong
from functools import partial

import numpy as np
from sqlalchemy import select

from app.rows import Rows
from app.serving.cache import Cache, Entry
from app.serving.targets import Name, StoredGraphs, Target, load_dataset, load_target, pointer
from core.store.store import Store
from core.store.tables import Dataset, Deployment, Model, Prompt

CATCH_UP_SECONDS = 1.0


class Catalog:
    """Files never change, but rows are deleted and deployments move.

    Other machines see that at their next refresh. The processes of this one share `last_change`,
    so a caller's next request sees its promotion whichever process it reaches.
    """

    def __init__(self, store: Store, last_change: c_longlong) -> None:
        self._store = store
        self._cache = Cache(store.settings.max_cache_bytes)
        self._last_change = last_change
        self._seen_change = last_change.value
        self._catching_up = asyncio.Lock()

    def announce_change(self) -> None:
        """Call it after the commit."""
        self._last_change.value = time.time_ns()

    async def target(self, project: str, name: Name) -> Target:
        if self._last_change.value != self._seen_change:
            await self._catch_up()
        key = project, name
        return self._cache.get(key) or await self._cache.load(
            key, partial(load_target, Rows(self._store, project), name)
        )

    async def dataset(self, project: str, dataset_id: str) -> StoredGraphs:
        key = project, dataset_id
        return self._cache.get(key) or await self._cache.load(
            key, partial(load_dataset, Rows(self._store, project), dataset_id)
        )

    async def scores(
        self, model_id: str, prompt_id: str | None, dataset_id: str, score: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """The scores of every node of a stored graph, which one pass gives for all time."""
        key = frozenset(filter(None, (model_id, prompt_id, dataset_id)))

        def compute() -> Entry:
            scores = score()
            return Entry(scores, {key: scores.nbytes}, key)

        known = self._cache.get(key)
        return await self._cache.load(key, compute) if known is None else known

    async def refresh(self) -> None:
        facts = self._cache.facts()
        if facts and (outdated := await asyncio.to_thread(self._outdated, facts)):
            self._cache.forget(outdated)

    async def _catch_up(self) -> None:
        async with self._catching_up:
            if (change := self._last_change.value) != self._seen_change:
                # If the database has gone away since, serve on; the refresh loop logs it.
                refresh = asyncio.wait_for(self.refresh(), CATCH_UP_SECONDS)
                await asyncio.gather(refresh, return_exceptions=True)
                self._seen_change = change

    def _outdated(self, facts: set[str]) -> set[str]:
        with self._store.database.read() as session:
            deployments = session.execute(select(Deployment.id, Deployment.prompt_id))
            outdated = facts - {pointer(*row) for row in deployments}
            for table in (Prompt, Model, Dataset):
                if outdated:
                    outdated -= set(session.scalars(select(table.id).where(table.id.in_(outdated))))
        return outdated
