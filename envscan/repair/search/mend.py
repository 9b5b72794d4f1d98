"""A search from start to end, for the user's command or for a scan's failing proofs."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import DropPathEntry, Fault, Install, Reinstall, Remove, ReplaceTorch, SetVariable
from envscan.model.ranges import exact
from envscan.model.request import Request
from envscan.model.wording import listed
from envscan.repair.choosing.torch_choice import first_on_pypi
from envscan.repair.command import Command, Ran
from envscan.repair.draft import Draft
from envscan.repair.online.resolve import check_conda
from envscan.repair.plan import ImpossibleError, Say, Scanner, faults_of
from envscan.repair.search import account
from envscan.repair.search.bench import Bench
from envscan.repair.search.leads import moves_of
from envscan.repair.search.moves import Move, Moves, OutOfTimeError, PointlessError, Try
from envscan.repair.search.overlay import Overlay
from envscan.repair.search.resolver import why_untried
from envscan.repair.search.testing import CommandTest, ScanTest, errors_of, key_of, setback_of
from envscan.repair.search.upgrades import is_free_upgrade, upgrades
from envscan.repair.search.walk import Walk
from envscan.repair.stages.conda import Conda
from envscan.repair.stages.projects import capped
from envscan.system import children, interruptions
from envscan.system.cache_folder import private_folder

_UNSTEADY = "It now passes with no change at all, so no try can prove anything: its first run left something."


class Found(NamedTuple):
    draft: Draft | None = None  # the change that passed
    mended: Sequence[Fault] = ()
    tried: Sequence[str] = ()
    reasons: Sequence[str] = ()  # why something is left


@contextmanager
def throwaway(start: Draft) -> Iterator[Overlay]:
    """Beside the user's caches if it can be: uv then links files, and /tmp may be small."""
    scratch = tempfile.TemporaryDirectory(
        prefix="search-", dir=private_folder(start.disk.variables), ignore_cleanup_errors=True
    )
    try:
        yield Overlay(start.interpreter, start.disk, start.snapshot.working_folder, scratch.name)
    finally:
        with interruptions.postponed():
            children.kill_all()
            scratch.cleanup()


class Search:
    def __init__(self, start: Draft, request: Request, overlay: Overlay, budget: float, date: str, say: Say):
        """Raises PointlessError, and each search UnreachableError if the index does not answer."""
        self._bench = Bench(start, request, overlay, time.monotonic() + budget, say)
        self._request, self._date = request, date or account.date_of_the_code(request)
        self._reasons: list[str] = []

    def for_command(self, command: Command, first: Ran, faults: Sequence[Fault]) -> Found:
        bench = self._bench
        test = CommandTest(command, bench.overlay, first, faults)
        bench.use(test)
        if is_unfit_for_the_gpu(faults, bench.start.snapshot):
            return self._with_another_torch(faults)
        assert first.raised
        best = self._walk(Try((), bench.start, bench.start.snapshot, test.setback(first.raised)))
        # The control: what passes must pass because of the change.
        control = bench.run(bench.start) if best and not test.has_recurred else None
        if control and control.setback is None:
            raise PointlessError(_UNSTEADY)
        return Found(best and self._finished(best), faults, bench.account, self._reasons)

    def _with_another_torch(self, faults: Sequence[Fault]) -> Found:
        bench, start = self._bench, None
        with suppress(OutOfTimeError):
            for move in _torches_for_the_gpu(bench.start):
                start = start or bench.attempt((move,))
        if start is None:
            self._reasons += ["No torch for that GPU could be tried.", *bench.refusals]
        best = start and self._walk(start)
        return Found(best and self._finished(best), faults, bench.account, self._reasons)

    def for_proofs(self, scanner: Scanner, planned: Draft, targets: Sequence[Fault]) -> Found:
        """The planner's draft is the first candidate. Then each target that is left, on top of the rest."""
        bench, errors = self._bench, errors_of(planned.faults)

        def aim_at(faults: Sequence[Fault]) -> None:
            tolerated = set(map(key_of, errors)) - set(map(key_of, faults))
            bench.use(ScanTest(scanner, self._request, bench.overlay, tolerated))

        left = {planned.faults[position] for position in faults_of(planned.left)}
        mended = [fault for fault in planned.faults if fault.steps and fault not in left]
        aim_at([fault for fault in mended if fault in targets])
        if upgraded := self._by_upgrading(planned, mended, targets):
            return upgraded
        try:
            tried = bench.run(planned) if set(mended) & set(targets) else None
        except OutOfTimeError:
            return Found(reasons=["The time ran out (see --budget) before the plan was tried."])
        draft: Draft | None
        if tried and tried.setback is None:
            settled, draft = _as_moves(planned), planned
        else:
            mended = [fault for fault in mended if fault not in targets]
            settled, draft = moves_of(mended), None
        for target in [fault for fault in targets if fault not in mended]:
            aim_at([target, *(fault for fault in mended if fault in targets)])
            if (start := self._start(settled, target)) and (passed := self._walk(start)):
                settled, draft = passed.moves, self._finished(passed)
                mended.append(target)
        return Found(draft, mended, bench.account, self._reasons)

    def _by_upgrading(
        self, planned: Draft, mended: Sequence[Fault], targets: Sequence[Fault]
    ) -> Found | None:
        """Where the plan caps a package for the sake of others, a newer release of those may do."""
        bench, caps = self._bench, capped(planned)
        held = [planned.faults[at] for at in sorted(faults_of(planned.changes[name] for name in caps))]
        if not held or not set(held) <= set(targets) <= set(mended):
            return None
        start = Try(
            moves_of(each for each in mended if each not in held), bench.start, bench.start.snapshot, None
        )
        ways = [upgrades(bench, (name for name in fault.packages if name not in caps)) for fault in held]
        passed = Walk(bench, self._date).first_that_passes(start, zip(*ways, strict=False))
        return passed and Found(self._finished(passed), mended, bench.account)

    def _start(self, settled: Moves, target: Fault) -> Try | None:
        start = self._bench.start
        if not settled:
            return Try((), start, start.snapshot, setback_of(target, start.snapshot))
        try:
            return self._bench.attempt(settled)
        except OutOfTimeError:
            self._reasons.append(f"The time ran out (see --budget) before the turn of {target.id}.")
            return None

    def _walk(self, start: Try) -> Try | None:
        if start.setback is None:
            return start
        bench = self._bench
        walk = Walk(bench, self._date)
        if best := walk.search(start):
            return best
        self._reasons += account.why_not(walk, bench, start, self._date)
        if bench.met_a_pin and not walk.ran_out:
            self._reasons += self._past_the_pins(start)
        return None

    def _past_the_pins(self, start: Try) -> Iterator[str]:
        """Only to say what would have to change: the project's files are the user's to edit."""
        project, resolver = start.stack.project, self._bench.resolver
        resolver.keeps_pins = False
        best = Walk(self._bench, self._date).search(start)
        resolver.keeps_pins = True
        if best:
            changes = list(best.draft.changes.values())
            pins = [pin for change in changes if (pin := project.pin(change.name)) and pin.specifier]
            lines = account.changes_of(best)
            relax = listed([f"{pin.name}{pin.specifier} in {pin.short_place}" for pin in pins], 6)
            yield f"It passes with {lines}, which the project forbids: relax {relax}, and run this again."

    def _finished(self, passed: Try) -> Draft:
        start, asked = (
            self._bench.start,
            {name: each.specifier for name, each in passed.draft.changes.items()},
        )
        draft, index = account.pinned_exactly(passed.draft), self._bench.index
        for name, change in draft.changes.items():
            if change.version and is_free_upgrade(start, name, change.version) and not exact(asked[name]):
                draft.amend(name, specifier=f">={change.version}")  # the newest that could be had
        draft.index, index.deadline = index, None
        check_conda(draft, index, Conda(draft))
        index.deadline = self._bench.deadline
        return draft


def is_unfit_for_the_gpu(faults: Sequence[Fault], snapshot: Snapshot) -> bool:
    """The command cannot show it: that GPU is another machine's, or the job falls back on the CPU."""
    is_asked_for = snapshot.machine.assumed or snapshot.job.gpus
    return bool(is_asked_for) and any(ReplaceTorch() in fault.steps for fault in faults)


def _torches_for_the_gpu(start: Draft) -> Iterator[Move]:
    """The nearest that suits it; then the nearest on PyPI, for a site that reaches no other index."""
    yield Move(ReplaceTorch())
    with suppress(ImpossibleError):
        if start.torch and (version := first_on_pypi(start, start.torch.version)):
            yield Move(ReplaceTorch(f"=={version}"))


def _as_moves(draft: Draft) -> Moves:
    """With the exact versions that the planner found."""
    moves = [Move(step) for _, step in draft.steps(DropPathEntry, SetVariable, Remove)]
    for name, change in draft.changes.items():
        wanted = f"=={change.version}" if change.version else change.specifier
        if not change.incidental:
            moves.append(
                Move(Install(name, wanted) if change.kind == "install" else Reinstall(name), change.why)
            )
    return tuple(moves)


def can_be_tried(draft: Draft) -> bool:
    """Whether an overlay can stand for the planner's draft, without fetching another torch for it."""
    return not (why_untried(draft) or "torch" in draft.changes)
