"""Runs the probes in their order, each in a worker unless the cache has its answer."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any

from envscan.engine import trust
from envscan.engine.answers import Answer, Answers
from envscan.model import codec
from envscan.model.facts import Unchecked
from envscan.model.facts.snapshot import Snapshot
from envscan.model.request import Request
from envscan.sources.probes import PROBES, filled, subject_of
from envscan.sources.proofs.means import Means
from envscan.system import children, interruptions
from envscan.system.cache import Cache
from envscan.system.children import may_fork
from envscan.system.comparison import files_in
from envscan.system.inputs import Inputs
from envscan.system.stamps import Stamps
from envscan.system.workers import Worker, WorkFailed

_WORTH_A_WORKER = 3000  # files; a fork costs as much as comparing a thousand


def import_the_checks() -> None:
    """Something to do while a child is busy."""
    import envscan.engine.judge  # noqa: F401


class Runner:
    _answers: Answers

    def __init__(self, request: Request, inputs: Inputs, cache: Cache, deadline: float) -> None:
        self.unchecked = list(request.unchecked)
        self.failed: list[str] = []  # subjects
        self._request, self._inputs, self._cache, self._deadline = request, inputs, cache, deadline
        self._pending: dict[str, Worker | Answer] = {}
        self._received: dict[str, Answer] = {}
        self._keys: dict[str, str] = {}
        self._standing: dict[str, Answer] = {}  # by key
        self._facts: dict[str, Any] = {}
        self._workers: list[Worker] = []
        self._fork = may_fork()
        # Imported while a worker is busy; later workers inherit them.
        self._imports_ahead: list[Callable[[], object]] = [
            probe.load for probe in list(PROBES.values())[1:] if not probe.runs
        ]
        self._imports_ahead.insert(1, import_the_checks)  # after the walk's, which is the longest

    def run_all(self, base: Snapshot, sites: tuple[str, ...]) -> Snapshot:
        """With the facts of all the declared probes."""
        before = list(self.unchecked)
        self._answers = Answers(self._inputs, self._cache, sites, self._request.job.has_scope)
        snapshot = self._in_order(base)
        trusted = {name: each["trusted"] for name, each in self._received.items() if "trusted" in each}
        if not self._hold(trust.in_reach(trusted, snapshot, self._request.job.deep)):
            # A proof that stands is not made again, even if it could not be cached.
            proofs = (name for name in self._received if PROBES[name].runs)
            standing = [name for name in proofs if self._answers.hold(trusted.get(name, {}).values())]
            self._standing = {self._keys[name]: self._received[name] for name in standing}
            self.unchecked, self.failed, self._facts, self._received = before, [], {}, {}
            self._answers.trusts = False
            snapshot = self._in_order(base)
        self._answers.keep_the_rest()
        return snapshot

    def work(self, answer: Callable[[], Answer], afterwards: Callable[[], None] = lambda: None) -> Worker:
        with interruptions.postponed():
            self._workers.append(Worker(answer, self._fork, self._deadline, afterwards))
        self._workers[-1].run_unless_forked()
        return self._workers[-1]

    def receive(self, source: Worker | Answer, name: str, empty: Any) -> Any:
        """The facts; or `empty`, with the probe's failure listed as unchecked."""
        try:
            answer = source.result() if isinstance(source, Worker) else source
            facts = codec.decode(type(empty), answer["facts"])
        except (WorkFailed, codec.DecodeError) as failure:
            self._fail(subject_of(name), f"the probe {failure}")
            return empty
        self.unchecked += codec.decode(tuple[Unchecked, ...], answer["unchecked"])
        self._received[name] = answer
        return facts

    def finish(self) -> None:
        for worker in self._workers:
            worker.finish()

    def close(self) -> None:
        with interruptions.postponed():
            for worker in self._workers:
                worker.stop()
            children.kill_all()

    def _hold(self, by_package: Sequence[list[Stamps]]) -> bool:
        """Most of a repeat scan's file calls, so a worker takes half."""
        answers = self._answers
        if sum(map(files_in, chain(*by_package))) < _WORTH_A_WORKER:
            return answers.hold(chain(*by_package))
        worker = self.work(lambda: {"hold": answers.hold(chain(*by_package[::2]))}, answers.keep_the_rest)
        try:
            return answers.hold(chain(*by_package[1::2])) and bool(worker.result()["hold"])
        except WorkFailed:
            return False

    def _in_order(self, base: Snapshot) -> Snapshot:
        installation = trust.without_working_folder(base, self._inputs)
        job = base._replace(job=self._request.job.scope())
        order = TopologicalSorter({name: (*probe.needs, *probe.uses) for name, probe in PROBES.items()})
        for name in order.static_order():
            self._start(name, job if PROBES[name].scoped else installation)
        return filled(base, {name: self._facts_of(name) for name in PROBES})

    def _start(self, name: str, base: Snapshot) -> None:
        """Start a declared probe, as soon as those that it names have answered."""
        probe, request, answers = PROBES[name], self._request, self._answers
        given = {other: self._facts_of(other) for other in (*probe.needs, *probe.uses)}
        if (arguments := probe.arguments(request, given)) is None:
            return
        if lost := [subject_of(other) for other in probe.needs if subject_of(other) in self.failed]:
            self._fail(subject_of(name), f"it needs the {lost[0]}")
            return
        key = f"{name} {base!r} {[self._digest(other) for other in given]} {arguments!r}"
        if probe.runs:
            arguments = (Means(request.variables, self._cache, self._deadline, request.progress), *arguments)

        def read() -> Answer:
            return answers.read(name, key, filled(base, given), arguments, self._digest("packages"))

        self._keys[name] = key
        self._pending[name] = (
            self._standing.get(key)
            or answers.cached(name, key)
            or self.work(lambda: answers.shared(name, key, read, self._deadline), answers.keep_the_rest)
        )

    def _facts_of(self, name: str) -> Any:
        probe = PROBES[name]
        if source := self._pending.pop(name, None):
            # Where the installation's own probes are cached, the others will hardly have to run.
            is_cold = not (probe.runs or "trusted" in self._received.get("packages", ()))
            while is_cold and isinstance(source, Worker) and self._imports_ahead and source.is_busy():
                if time.monotonic() > self._deadline:
                    break
                with suppress(Exception):  # whoever needs the module will meet the failure, and report it
                    self._imports_ahead.pop(0)()
            self._facts[name] = self.receive(source, name, probe.empty)
        return self._facts.get(name, probe.empty)

    def _digest(self, name: str) -> str:
        return str(self._received.get(name, {}).get("digest", ""))

    def _fail(self, subject: str, why: str) -> None:
        self.unchecked.append(Unchecked(subject, why, needed=True))
        self.failed.append(subject)
