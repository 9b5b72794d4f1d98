"""One probe's part of the snapshot: from the cache while its inputs are unchanged, else from a worker."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, Generic, TypeVar

from envscan import children, codec, interruptions
from envscan.cache import Cache
from envscan.engine.workers import Worker, WorkFailed, may_fork
from envscan.facts import Unchecked
from envscan.facts.snapshot import Snapshot
from envscan.inputs import Inputs

T = TypeVar("T")

_SUBJECTS = {
    "distributions": "installed distributions",
    "builds": "builds of torch and its companions",
    "imports": "Python imports",
    "native": "native libraries",
    "integrity": "file integrity",
    "integrity:probe_sources": "integrity of the imported source files",
    "cuda": "CUDA toolkits and libraries",
    "machine": "driver, GPUs and host",
}


def preload(*modules: str) -> None:
    for module in modules:
        with suppress(Exception):  # whoever needs it will meet the failure, and report it
            import_module(module)


class Section(Generic[T]):
    def __init__(self, runner: "Runner", name: str, fallback: T, source: Worker | dict[str, Any]) -> None:
        self._runner, self._name, self._fallback, self._source = runner, name, fallback, source

    def meanwhile(self, *modules: str) -> None:
        """While a worker is busy, import what comes next; later workers inherit it."""
        for module in modules:
            if isinstance(self._source, Worker) and self._source.is_busy():
                preload(module)

    def result(self) -> T:
        """The facts; or the fallback, with the probe's failure listed as unchecked."""
        try:
            source = self._source
            answer = source.result() if isinstance(source, Worker) else source
            facts = codec.decode(type(self._fallback), answer["facts"])
        except (WorkFailed, codec.DecodeError) as failure:
            self._runner.unchecked.append(Unchecked(_SUBJECTS[self._name], f"the probe {failure}", True))
            self._runner.failed.append(_SUBJECTS[self._name])
            return self._fallback
        self._runner.unchecked.extend(Unchecked(*item) for item in answer["unchecked"])
        return facts


class Runner:
    def __init__(self, inputs: Inputs, cache: Cache, deadline: float) -> None:
        self.deadline = deadline
        self.unchecked: list[Unchecked] = []
        self.failed: list[str] = []
        self._inputs, self._cache = inputs, cache
        self._workers: list[Worker] = []
        self._fork = may_fork()

    def live(self, name: str, fallback: T, work: Callable[[], tuple[T, tuple[Unchecked, ...]]]) -> Section[T]:
        """Start a probe whose result is never kept."""

        def answer() -> dict[str, Any]:
            facts, unchecked = work()
            return {"facts": codec.encode(facts), "unchecked": unchecked}

        return Section(self, name, fallback, self._start(answer))

    def cached(self, name: str, fallback: T, known: Snapshot, *extra: object) -> Section[T]:
        """Start envscan.probes.NAME[:FUNCTION], which may depend on its arguments and `Inputs` alone."""
        key = f"{name} {self._inputs.working_folder} {known!r} {extra!r}" if self._cache.enabled else ""
        hit = self._lookup(key)
        return Section(self, name, fallback, hit or self._start(lambda: self._probe(name, key, known, extra)))

    def close(self) -> None:
        with interruptions.postponed():
            for worker in self._workers:
                worker.stop()
            children.kill_all()

    def _start(self, work: Callable[[], Any]) -> Worker:
        with interruptions.postponed():
            self._workers.append(Worker(work, self._fork, self.deadline))
        self._workers[-1].run_unless_forked()
        return self._workers[-1]

    def _lookup(self, key: str) -> dict[str, Any] | None:
        entry = self._cache.get(key)
        return entry if entry and self._inputs.unchanged(entry["stamps"]) else None

    def _probe(self, name: str, key: str, known: Snapshot, extra: tuple[object, ...]) -> dict[str, Any]:
        # Wait for another rank's result, but keep half of the time to do the work alone.
        with self._cache.turn(key, (time.monotonic() + self.deadline) / 2) as waited:
            if hit := self._lookup(key):
                return {"facts": hit["facts"], "unchecked": hit["unchecked"]}
            if not waited:
                return self._read(name, key, known, extra)
        # The files are changing, so no result will serve two ranks: they need not queue.
        return self._read(name, key, known, extra)

    def _read(self, name: str, key: str, known: Snapshot, extra: tuple[object, ...]) -> dict[str, Any]:
        cache, inputs = self._cache, self._inputs
        files_key = f"{name} files {known.interpreter.prefix if known.interpreter else ''}"
        inputs.begin(cache.get(files_key) or {}, keep=cache.enabled)
        module, _, function = name.partition(":")
        probe = getattr(import_module(f"envscan.probes.{module}"), function or "probe")
        answer = {"facts": codec.encode(probe(inputs, known, *extra)), "unchecked": inputs.unchecked}
        if inputs.failures:  # the next read may succeed, with the same stamps
            return answer
        cache.put(key, {**answer, "stamps": inputs.stamps})
        if inputs.learned:
            cache.put(files_key, inputs.file_facts)
        return answer
