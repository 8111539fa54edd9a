import asyncio

from app.serving.cache import Cache, Entry


def kept(max_bytes, steps):
    """Loads each (key, sizes), touches each bare key, and returns the keys that are left."""

    async def run():
        cache = Cache(max_bytes)
        for key, *sizes in steps:
            if sizes:
                await cache.load(key, lambda k=key, s=sizes[0]: Entry(k, s, frozenset(k)))
            else:
                cache.get(key)
        return cache.facts()

    return asyncio.run(run())


def test_the_least_recently_used_goes_first():
    assert kept(10, [("a", {1: 4}), ("b", {2: 4}), ("a",), ("c", {3: 4})]) == {"a", "c"}


def test_a_shared_model_counts_once():
    assert kept(10, [(key, {"model": 7, key: 1}) for key in "abc"]) == {"a", "b", "c"}


def test_an_entry_larger_than_the_cache_is_kept_alone():
    assert kept(10, [("a", {1: 4}), ("b", {2: 40})]) == {"b"}


def test_misses_at_the_same_time_share_one_load():
    loads = []

    def read():
        loads.append(1)
        return Entry("value", {}, frozenset())

    async def run():
        cache = Cache(10)
        return await asyncio.gather(*(cache.load("key", read) for _ in range(5)))

    assert asyncio.run(run()) == ["value"] * 5
    assert loads == [1]
