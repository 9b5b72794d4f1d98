"""From moves to a draft with exact versions, in which every installed package is still content."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from envscan.formats.record import size_of
from envscan.knowledge.packages import package
from envscan.model import ranges
from envscan.model.facts.distributions import Distribution
from envscan.model.faults import Install, ReplaceTorch, SetAside
from envscan.model.versions import admits, parse
from envscan.repair.choosing.origins import is_well_known, replaced_by_name
from envscan.repair.choosing.solver import solve
from envscan.repair.choosing.torch_choice import first_usable
from envscan.repair.draft import Draft, is_private
from envscan.repair.index import WHEELS_ONLY, RefusedError
from envscan.repair.online import provenance
from envscan.repair.online.resolve import kept_demands, prefer_own_index
from envscan.repair.plan import Batch, ImpossibleError, PackageChange
from envscan.repair.search.catalog import Catalog, days_after, is_compiled
from envscan.repair.search.moves import Move, Moves

HEAVY_BYTES = 400 << 20
# A release's requirements are often published hours after it.
_DAYS_OF_GRACE = 2
_FRESH_CERTIFICATES = ("--exclude-newer-package", "certifi=2999-01-01")


class PinnedError(ImpossibleError):
    """The project's own files forbid it."""


def is_resolvable(copy: Distribution) -> bool:
    return parse(copy.version) is not None and bool(re.fullmatch(r"[a-z0-9][a-z0-9-]*", copy.name))


def why_untried(draft: Draft) -> str:
    """What of the draft an overlay cannot stand for."""
    if draft.steps(SetAside):
        return "it renames a file"
    for change in draft.changes.values():
        if change.source.build or change.source.editable:
            return f"{change.name} has to be built in place"
        if change.source.conda and (
            change.old is None or package(change.name).follows_torch or change.name == "torch"
        ):
            return f"no wheel can stand for conda's {change.name}"
    for change in (*draft.changes.values(), *draft.removals):
        if change.old and change.old.origin not in ("environment", "user site", "system"):
            return f"{change.name} lies outside the environment"
    return draft.untriable


class Resolver:
    def __init__(self, start: Draft, catalog: Catalog) -> None:
        self._snapshot, self._disk, self._catalog = start.snapshot, start.disk, catalog
        self._installed = start.snapshot.installed()
        self._doubts: dict[tuple[str, str, str], str] = {}
        self.keeps_pins = True
        self.unpinned: set[str] = set()

    def is_heavy(self, name: str) -> bool:
        known = package(name)
        return name == "torch" or known.follows_torch or known.cuda_wheel or name in self._large

    @cached_property
    def _large(self) -> set[str]:
        compiled = filter(is_compiled, self._installed.values())
        sizes = {copy.name: map(size_of, self._disk.record(copy).values()) for copy in compiled}
        return {name for name, each in sizes.items() if sum(filter(None, each)) > HEAVY_BYTES}

    def resolve(self, moves: Moves) -> Draft:
        """Raises ImpossibleError."""
        snapshot = self._snapshot
        kept = (
            each for each in snapshot.project.wanted if self.keeps_pins and each.name not in self.unpinned
        )
        snapshot = snapshot._replace(project=snapshot.project._replace(wanted=tuple(kept)))
        draft = solve(Draft(snapshot, [move.as_fault() for move in moves], self._disk))
        if reason := "".join(note.text for note in draft.left[:1]) or why_untried(draft):
            raise ImpossibleError(reason)
        prefer_own_index(draft, self._catalog.index)
        self._check(draft)
        asked = [each for each in draft.changes.values() if each.kind == "install"]
        versions = self._solution(draft, asked, moves) if asked else {}
        if "torch" in versions and not draft.moves("torch"):  # a new package requires it: the GPU has a say
            step = ReplaceTorch(f"=={first_usable(draft, versions['torch'].partition('+')[0])}")
            return self.resolve((*moves, Move(step, "a new package requires it")))
        _settle(draft, versions)
        self._check(draft)
        return draft

    def _check(self, draft: Draft) -> None:
        """Before anything of it is built or run."""
        for name, change in draft.changes.items():
            pin = draft.snapshot.project.pin(name)
            wanted = f"=={change.version}" if change.version else change.specifier
            if pin and change.kind == "install" and not ranges.overlap(pin.specifier, wanted):
                raise PinnedError(f"{pin.short_place} asks for {name}{pin.specifier}")
            old = replaced_by_name(change)
            if old is None or is_well_known(name):
                continue
            release = (name, change.kind, wanted)  # most drafts of a search share most releases
            if release not in self._doubts:
                self._doubts[release] = provenance.doubt(self._disk, change, old, self._catalog.index)
            if doubt := self._doubts[release]:
                raise ImpossibleError(f"{name} may be a private package: {doubt}")

    def _solution(self, draft: Draft, asked: Batch, moves: Moves) -> dict[str, str]:
        """Least upheaval first: the dependants stay, and only then may they follow."""
        wanted = [change.source.direct or change.requirement for change in asked]
        gone = {change.name for change in draft.removals}
        # The old torch's own wheels pin one another.
        staying = [
            copy
            for copy in draft.present.values()
            if is_resolvable(copy)
            and not draft.moves(copy.name)
            and gone.isdisjoint(each.name for each in copy.requires)
        ]
        firm = list(self._firm(draft, staying))
        attempts = [(wanted, firm + kept_demands(draft)), (wanted + [copy.name for copy in staying], firm)]
        refusal = None
        for requirements, constraints in attempts:
            for options in self._ways(asked, moves):
                try:
                    return self._catalog.index.dry_run(requirements, constraints, options)
                except RefusedError as error:
                    refusal = error
        assert refusal
        for pin in draft.snapshot.project.wanted:
            if pin.specifier and re.search(rf"(?<![\w-]){re.escape(pin.name)}[<>=!~]", str(refusal)):
                raise PinnedError(f"{pin.short_place} asks for {pin.name}{pin.specifier}")
        raise refusal

    def _firm(self, draft: Draft, staying: Sequence[Distribution]) -> Iterator[str]:
        for copy in staying:
            is_torchs = package(copy.name).cuda_wheel or not package(copy.name).follows_torch
            is_held = self.is_heavy(copy.name) and not (draft.moves("torch") and is_torchs)
            if (
                is_held
                or copy.editable
                or is_private(copy)
                or copy.origin in ("PYTHONPATH", "working folder")
            ):
                yield f"{copy.name}=={copy.version}"
        for bound in draft.hidden_bounds():
            if (
                admits(bound.specifier, draft.version_after(bound.package))
                or bound.package not in draft.present
            ):
                yield bound.package + bound.specifier
        project = draft.snapshot.project
        for pin in (each for each in project.wanted if each.specifier and each is project.pin(each.name)):
            version = draft.version_after(pin.name)
            if not version or admits(pin.specifier, version):  # one that is broken already is not enforced
                yield pin.name + pin.specifier

    def _ways(self, asked: Batch, moves: Moves) -> Iterator[list[str]]:
        """Wheels of the moves' own time; then whatever is pure Python or has a wheel."""
        indexes = index_options(asked)
        built = [word for move in moves if move.from_source for word in ("--no-binary", str(move.subject))]
        # Around a package that goes back, the newest that fit are the nearest to what is installed.
        if date := max((move.date for move in moves if not self._goes_back(move)), default=""):
            dated = ("--exclude-newer", days_after(date, _DAYS_OF_GRACE), *_FRESH_CERTIFICATES)
            yield [*indexes, *WHEELS_ONLY, *built, *dated]
        else:
            yield [*indexes, *WHEELS_ONLY, *built]
        compiled = [
            copy.name for copy in self._installed.values() if is_compiled(copy) and is_resolvable(copy)
        ]
        yield [*indexes, *(word for name in compiled for word in ("--only-binary", name))]

    def _goes_back(self, move: Move) -> bool:
        copy = self._installed.get(str(move.subject))
        if copy is None or not isinstance(move.step, Install):
            return False
        return not ranges.lies_above(move.step.specifier, copy.version)


def index_options(changes: Batch) -> list[str]:
    """For one command that takes packages from several places."""
    options: list[str] = []
    for source in dict.fromkeys(change.source for change in changes):
        options += ["--index", source.index_url] if source.index_url else []
        options += ["--find-links", source.links] if source.links else []
        options += source.indexes
    return [*options, "--index-strategy", "unsafe-best-match"] if options else []


def _settle(draft: Draft, versions: dict[str, str]) -> None:
    for name, change in list(draft.changes.items()):
        if change.kind != "install" or change.source.direct:
            continue
        if version := versions.get(name):
            draft.amend(name, version=version)
        else:  # the installed release is within its range
            del draft.changes[name]
    for name, version in versions.items():
        old = draft.present.get(name)
        extra = PackageChange("install", name, frozenset(), old, version=version, incidental=True)
        if "+" in version and draft.torch:  # no index but torch's has such a build
            extra = extra._replace(source=draft.torch.source)
        draft.changes.setdefault(name, extra)
