"""A probe's answer: from the cache while its inputs are unchanged, else read, and kept for the next scan."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from envscan.engine import trust
from envscan.model import codec
from envscan.model.facts.snapshot import Snapshot
from envscan.sources.probes import PROBES
from envscan.system.cache import Cache
from envscan.system.comparison import Comparison
from envscan.system.digests import digest
from envscan.system.inputs import Inputs
from envscan.system.stamps import Stamps

# Plain JSON: "facts", "unchecked", a "digest" of the facts, and the stamps that are "trusted" so far.
Answer = dict[str, Any]
_SHARE_OF_TIME_TO_WAIT = 0.75


class Answers:
    def __init__(self, inputs: Inputs, cache: Cache, sites: tuple[str, ...], has_scope: bool) -> None:
        self.trusts = True  # the stamps of installed packages are left for the caller to compare
        self._inputs, self._cache, self._sites, self._has_scope = inputs, cache, sites, has_scope
        self._relisted = cache.get(f"relisted {sites}") or {}
        self._comparison = Comparison(inputs, dict(self._relisted))
        self._learned: dict[str, Any] = {}  # by key: what is still to be cached

    def hold(self, stamps: Iterable[Stamps]) -> bool:
        return all(map(self._comparison.holds, stamps))

    def cached(self, name: str, key: str) -> Answer | None:
        if not (entry := self._cache.get(key)):
            return None
        parts: trust.Parts = entry.pop("stamps")
        if self.trusts:
            entry["trusted"], parts = parts, {"": parts.pop("")}
        return cast(Answer, entry) if self.hold(parts.values()) else None

    def shared(self, name: str, key: str, read: Callable[[], Answer], deadline: float) -> Answer:
        """Wait for another rank's result, but keep some of the time to do the work alone."""
        now = time.monotonic()
        with self._cache.lock(key, now + (deadline - now) * _SHARE_OF_TIME_TO_WAIT) as waited:
            if not waited:
                return self.cached(name, key) or read()
        # Where the files are changing, no result will serve two ranks: they need not queue.
        return self.cached(name, key) or read()

    def read(self, name: str, key: str, known: Snapshot, arguments: Sequence[object], state: str) -> Answer:
        """`state` changes with every install."""
        cache, probe, python = self._cache, PROBES[name], known.interpreter
        files_key = f"{name} files {python.prefix if python else ''}"
        recalls = probe.recalls and self._has_scope
        seen_key = f"{name} saw {self._sites} {state}"
        seen = cache.get(seen_key) if recalls and self.trusts else None
        inputs = self._inputs.recalling(seen) if seen else self._inputs
        inputs.begin(cache.get(files_key) or {}, keep=cache.enabled)
        facts = codec.encode(probe.load()(inputs, known, *arguments))
        answer = {"facts": facts, "unchecked": codec.encode(tuple(inputs.unchecked))}
        if not cache.enabled:
            return answer
        parts = trust.in_parts(inputs.stamps, self._sites, name)
        installs = () if probe.needs else trust.installs(inputs.stamps)
        answer["digest"] = digest(json.dumps([facts, installs]), 16)
        if not inputs.failures:  # or the next read may succeed, with the same stamps
            cache.put(key, {**answer, "stamps": parts})
            if inputs.learned:
                self._learned[files_key] = inputs.file_facts
            if recalls and python:
                now_seen = inputs.seen_in((*self._sites, *python.folders(("standard library",))))
                if not seen or len(now_seen[0]) > len(seen[0]):
                    self._learned[seen_key] = now_seen
        if seen:
            answer["trusted"] = trust.in_parts(inputs.stamps_from(seen), self._sites, name)
        return answer

    def keep_the_rest(self) -> None:
        """The largest entries, for which no other probe need wait."""
        if self._comparison.relisted != self._relisted:
            self._relisted = self._learned[f"relisted {self._sites}"] = dict(self._comparison.relisted)
        while self._learned:
            self._cache.put(*self._learned.popitem())
