"""The tables of checks/, kept in the cache already parsed."""

from collections.abc import Iterator
from contextlib import contextmanager

from envscan import knowledge
from envscan.system.cache import Cache


@contextmanager
def kept_in(cache: Cache, key: str) -> Iterator[None]:
    """Those that have to be parsed meanwhile go there afterwards. A worker needs a key of its own."""
    knowledge.tables.update(kept := cache.get(key) or {})
    before = set(knowledge.tables)
    yield
    if parsed := {name: table for name, table in knowledge.tables.items() if name not in before}:
        is_public = len(knowledge.roots()) == 1  # a plug-in's may hold a credential
        cache.put(key, kept | parsed, is_public=is_public)
