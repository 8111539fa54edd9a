"""Loaded objects, bounded in bytes. The least recently used go first."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

MAX_ENTRIES = 10_000


@dataclass(frozen=True, eq=False)
class Entry:
    value: Any
    sizes: dict[Hashable, int]  # bytes by part; a part that entries share counts once
    facts: frozenset[str]  # what the database must still say for the entry to stay


class Cache:
    """For the event loop's thread only. Loads run in others."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._loads: dict[Hashable, asyncio.Task[Entry]] = {}

    def get(self, key: Hashable) -> Any:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry.value

    async def load(self, key: Hashable, read: Callable[[], Entry]) -> Any:
        """Requests that miss the same key at once share one load."""
        if key not in self._loads:
            self._loads[key] = asyncio.create_task(self._fill(key, read))
        return (await asyncio.shield(self._loads[key])).value

    def facts(self) -> set[str]:
        return set().union(*(entry.facts for entry in self._entries.values()))

    def forget(self, facts: set[str]) -> None:
        for key in [key for key, entry in self._entries.items() if entry.facts & facts]:
            del self._entries[key]

    async def _fill(self, key: Hashable, read: Callable[[], Entry]) -> Entry:
        try:
            entry = self._entries[key] = await asyncio.to_thread(read)
        finally:
            del self._loads[key]
        self._evict()
        return entry

    def _evict(self) -> None:
        """The newest entry stays whatever its size, or it would be loaded for every request."""
        parts: set[Hashable] = set()
        total = 0
        for age, (key, entry) in enumerate(reversed(list(self._entries.items()))):
            total += sum(size for part, size in entry.sizes.items() if part not in parts)
            parts.update(entry.sizes)
            if age and (total > self._max_bytes or age >= MAX_ENTRIES):
                del self._entries[key]
