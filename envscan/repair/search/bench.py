"""Try a set of moves: resolve it, build its overlay, and run the test there."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from importlib_metadata import PathDistribution
from packaging.requirements import Requirement as Declared

from envscan.model.facts.distributions import Distribution, Requirement, normalise
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import SetVariable
from envscan.model.request import Request
from envscan.model.wording import listed, shortened
from envscan.repair.draft import Draft
from envscan.repair.index import Index, UnreachableError
from envscan.repair.plan import ImpossibleError, Say
from envscan.repair.search import bystanders
from envscan.repair.search.catalog import Catalog
from envscan.repair.search.moves import Moves, OutOfTimeError, Test, Try, described
from envscan.repair.search.overlay import Overlay, make_venv, write_ledger
from envscan.repair.search.resolver import PinnedError, Resolver, index_options, is_resolvable
from envscan.repair.search.settings import searching_uv
from envscan.repair.stages.overlay import python_in
from envscan.repair.stages.projects import capped
from envscan.repair.stages.variables import settings_of, variable_stages

_LONGEST_VERDICT = 160
_WORKAROUND = 3  # a variable that has to be set for ever after weighs as much as so many packages
_CAP = 20  # and a cap in a locked project's manifest, so many

Weight = tuple[bool, int]


class Bench:
    def __init__(self, start: Draft, request: Request, overlay: Overlay, deadline: float, say: Say) -> None:
        self.start, self.overlay, self.deadline, self._say = start, overlay, deadline, say
        scratch = os.path.dirname(overlay.folder)
        ledger = os.path.join(scratch, "ledger")
        copies = list(filter(is_resolvable, start.snapshot.installed().values()))
        write_ledger(make_venv(start.interpreter, ledger, request.variables), copies)
        uv, variables = searching_uv(start, request.variables, python_in(ledger, start.interpreter))
        self.index = Index(uv, request._replace(variables=variables), scratch, say, lambda _: [], deadline)
        self.catalog = Catalog(self.index, start.snapshot)
        self.resolver = Resolver(start, self.catalog)
        self.test: Test = lambda _python, _draft: None
        self.account: list[str] = []  # a line for each try
        self.refusals: list[str] = []  # why a candidate could not be tried
        self.met_a_pin = False
        self._tries: dict[str, Try | None] = {}

    def use(self, test: Test) -> None:
        self.test = test
        self._tries.clear()

    def weight(self, draft: Draft) -> Weight:
        """Less is better: whether a big build moves, then how much does."""
        changes = [*draft.changes.values(), *draft.removals]
        is_heavy = any(change.old and self.resolver.is_heavy(change.name) for change in changes)
        is_set = [step.value is not None for _, step in draft.steps(SetVariable)]
        lasting = sum(is_set) * (_WORKAROUND - 1) + len(capped(draft)) * _CAP
        return is_heavy, len(changes) + len(is_set) + lasting

    def attempt(self, moves: Moves, below: Weight | None = None) -> Try | None:
        """None where it cannot be installed, breaks another package, or is no lighter than `below`."""
        self._check_time()
        try:
            draft = self.resolver.resolve(moves)
        except (ImpossibleError, UnreachableError) as error:
            self._check_time()
            self.met_a_pin |= isinstance(error, PinnedError)
            self.refusals.append(f"{described(moves)}: {shortened(str(error), _LONGEST_VERDICT)}")
            return None
        return None if below and self.weight(draft) >= below else self.run(draft, moves)

    def run(self, draft: Draft, moves: Moves = ()) -> Try | None:
        key = repr((sorted(_parts(draft)), settings_of(draft)))
        if key not in self._tries:
            what = listed(list(_parts(draft)), 4) or "no change"
            left = max(0.0, self.deadline - time.monotonic())
            self._say(f"try {len(self.account) + 1} ({left:.0f} s left): {what}")
            try:
                self._tries[key] = done = self._staged(draft, moves)
                verdict = f"fails: {done.setback.raised.error}" if done.setback else "passes"
            except (ImpossibleError, UnreachableError) as error:
                self._check_time()
                self._tries[key], verdict = None, str(error)
            verdict = shortened(verdict.replace(self.overlay.folder, "..."), _LONGEST_VERDICT)
            self._say(f"  {verdict}")
            self.account.append(f"{what}: {verdict}")
        known = self._tries[key]
        return known and known._replace(moves=moves, draft=draft)

    def _check_time(self) -> None:
        if time.monotonic() >= self.deadline:
            raise OutOfTimeError

    def _staged(self, draft: Draft, moves: Moves) -> Try:
        replaced = [change.old for change in (*draft.changes.values(), *draft.removals) if change.old]
        fresh = self.overlay.build(partial(self._install, draft), replaced)
        stack = _with_fresh(draft.snapshot, fresh, replaced)
        setback = self.test(self.overlay.python, draft)
        if setback is None and (broken := bystanders.broken(draft, self.overlay)):
            raise ImpossibleError(f"passes, but breaks {broken}")
        return Try(moves, draft, stack, setback)

    def _install(self, draft: Draft, python: str) -> None:
        changes = list(draft.changes.values())
        if words := [change.source.direct or change.requirement for change in changes]:
            self.index.install_into(python, *index_options(changes), *words)


def _parts(draft: Draft) -> Iterator[str]:
    for change in sorted(draft.changes.values(), key=lambda each: each.incidental):
        again = " afresh" if change.kind == "reinstall" else ""
        yield f"{change.name} {change.target or change.specifier}".rstrip() + again
    yield from (f"without {change.name}" for change in draft.removals)
    for stage in variable_stages(draft, draft.disk.variables):
        yield stage.title[0].lower() + stage.title[1:]


def _with_fresh(snapshot: Snapshot, folders: Sequence[str], replaced: Sequence[Distribution]) -> Snapshot:
    staying = [copy for copy in snapshot.installed().values() if copy not in replaced]
    copies = (*(_read(folder, snapshot) for folder in folders), *staying)
    return snapshot._replace(packages=snapshot.packages._replace(distributions=copies))


def _read(folder: str, snapshot: Snapshot) -> Distribution:
    """As much of a new release as tells whose a file is, and what it requires."""
    found = PathDistribution(Path(folder))
    name = normalise(found.name)
    tops = {
        file.parts[0].partition(".")[0] for file in found.files or () if file.suffix in (".py", ".so", ".pyd")
    }
    modules = tuple(sorted(top for top in tops if top.isidentifier()))
    markers = {**(snapshot.interpreter.markers if snapshot.interpreter else {}), "extra": ""}
    requires = []
    for line in found.requires or ():
        with suppress(ValueError):
            declared = Declared(line)
            if declared.marker is None or declared.marker.evaluate(markers):
                requires.append(Requirement(normalise(declared.name), str(declared.specifier)))
    old = snapshot.installed().get(name) or Distribution(name, "", main_imports=modules)
    location, metadata = os.path.split(folder)
    return old._replace(
        version=found.version, location=location, metadata=metadata, modules=modules, requires=tuple(requires)
    )
