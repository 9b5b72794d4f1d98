"""The environment as it will be: the package changes chosen so far, kept consistent with one another."""

import os
import re
from typing import TYPE_CHECKING

from envscan.formats.record import local_path
from envscan.knowledge import removed
from envscan.model import ranges
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import without_secrets
from envscan.repair.disk import Disk
from envscan.repair.family import Torch, published_at
from envscan.repair.plan import Basis, Change, Faults, ImpossibleError, Remark, Source

if TYPE_CHECKING:
    from envscan.repair.index import Index

DEFAULT_SOURCE = Source()
_PUBLIC = tuple(
    f"https://{host}/"
    for host in ("files.pythonhosted.org", "download.pytorch.org", "data.dgl.ai", "data.pyg.org")
)


class Draft:
    def __init__(self, snapshot: Snapshot, disk: Disk, index: "Index | None" = None) -> None:
        self.snapshot = snapshot
        self.interpreter = snapshot.interpreter or Interpreter("python", "", "")
        self.disk = disk
        self.index = index  # None offline
        self.present = snapshot.installed()  # the copies that win, once the removals are done
        self.torch: Torch | None = None
        self.changes: dict[str, Change] = {}
        self.removals: list[Change] = []
        self.notes: list[Remark] = []
        self.left: list[Remark] = []
        self.rejected: dict[str, str] = {}  # specifiers that keep out the releases that failed a rehearsal
        self.not_in_conda: list[str] = []  # conda's packages that a wheel has to replace
        self._gone: list[Distribution] = []

    def checkpoint(self) -> "Draft":
        """A copy to go back to, where a fault's steps cannot all be met."""
        twin = object.__new__(Draft)
        for key, value in vars(self).items():
            setattr(twin, key, value.copy() if isinstance(value, (dict, list)) else value)
        return twin

    def restore(self, checkpoint: "Draft") -> None:
        vars(self).update(vars(checkpoint.checkpoint()))

    def note(self, faults: Faults, text: str) -> None:
        self.notes.append(Remark(faults, text))

    def hide(self, copy: Distribution) -> None:
        """`copy` will not be on sys.path, so the next one wins."""
        self._gone.append(copy)
        rest = [each for each in self.copies(copy.name) if each.status != "leftover"]
        if rest:
            self.present[copy.name] = rest[0]
        else:
            self.present.pop(copy.name, None)

    def copies(self, name: str) -> list[Distribution]:
        every = self.snapshot.packages.distributions
        return [copy for copy in every if copy.name == name and copy not in self._gone]

    def is_removable(self, copy: Distribution) -> bool:
        """Whether an installer would replace this copy, rather than put another ahead of it."""
        return copy.origin in ("environment", "user site") or copy.location == self.interpreter.site_packages

    def hidden_by(self, copy: Distribution) -> Distribution | None:
        """The installed copy that would win without this outsider."""
        rest = [each for each in self.copies(copy.name) if each is not copy and each.status == "shadowed"]
        return rest[0] if rest and copy.origin in ("user site", "PYTHONPATH") else None

    def remove(self, copy: Distribution, faults: Faults, why: str = "") -> None:
        _check_name(copy.name)
        self.removals.append(Change("remove", copy.name, faults, copy, why=why))
        self.hide(copy)

    def moves(self, name: str) -> bool:
        return name in self.changes and self.changes[name].kind == "install"

    def version_after(self, name: str) -> str:
        """Empty where it will be absent, or the installer has yet to choose."""
        if self.moves(name):
            return self.changes[name].version or ranges.exact(self.changes[name].specifier)
        return self.present[name].version if name in self.present else ""

    def hidden_bounds(self) -> list[removed.Bound]:
        """The undeclared bounds that will be in force."""
        return [bound for bound in removed.bounds() if all(map(self._holds, bound.when.items()))]

    def _holds(self, condition: tuple[str, str]) -> bool:
        version = self.version_after(condition[0])
        return bool(version) and ranges.admits(condition[1], version)

    def demands(self, name: str) -> list[tuple[Distribution, str]]:
        """What the packages that stay declare about `name`."""
        return [
            (copy, requirement.specifier)
            for copy in self.present.values()
            for requirement in copy.requires
            if requirement.name == name and requirement.specifier and not self.moves(copy.name)
        ]

    def objectors(self, name: str, specifier: str) -> list[tuple[Distribution, str]]:
        """The packages that are content now, and would not be with `name` inside `specifier`."""
        current = self.present.get(name)
        return [
            (copy, demand)
            for copy, demand in self.demands(name)
            if current and ranges.admits(demand, current.version) and not ranges.overlap(demand, specifier)
        ]

    def narrowed(self, name: str, specifier: str) -> str:
        """`specifier`, within every declared and undeclared bound that leaves something of it."""
        hidden = [bound.specifier for bound in self.hidden_bounds() if bound.package == name]
        declared = [demand for _, demand in self.demands(name)]
        for bound in (*hidden, *declared, self.rejected.get(name, "")):
            if ranges.overlap(specifier, bound):
                specifier = ranges.join(specifier, bound)
        return specifier

    def install(
        self,
        name: str,
        specifier: str,
        faults: Faults,
        why: str = "",
        basis: Basis = "",
        source: Source = DEFAULT_SOURCE,
    ) -> None:
        """Have `name` within `specifier`, and move the dependants that would object."""
        _check_name(name)
        current, earlier = self.present.get(name), self.changes.get(name)
        if earlier and earlier.kind == "install":
            if not ranges.overlap(earlier.specifier, specifier):
                raise ImpossibleError(
                    f"{name}{specifier} is needed here, but another step needs {name}{earlier.specifier}."
                )
            specifier = ranges.join(earlier.specifier, specifier)
            why, basis = earlier.why or why, earlier.basis or basis
            source = earlier.source if source == DEFAULT_SOURCE else source
        if current is None and source == DEFAULT_SOURCE:
            source = self._declared_source(name)
        if current and current.editable:
            raise ImpossibleError(
                f"{name}{specifier} is needed, but {name} is your own checkout in {current.editable}: "
                "switch that to a fitting version."
            )
        for bound in self.hidden_bounds():
            if bound.package == name and not ranges.overlap(specifier, bound.specifier):
                raise ImpossibleError(f"{name}{specifier} is needed here, but {bound.why}.")
        hidden = self.hidden_by(current) if current and specifier and not earlier else None
        will_do = hidden and ranges.admits(specifier, hidden.version)
        if current and hidden and will_do and not self.objectors(name, f"=={hidden.version}"):
            self.remove(current, faults, f"it hides {hidden.version}, which will do")
            return
        specifier = self.narrowed(name, ranges.join(specifier))
        faults |= earlier.faults if earlier else frozenset()
        self.changes[name] = Change("install", name, faults, current, specifier, source, why, basis)
        if name != "torch":  # whoever replaces torch sees to its dependants
            for dependant, demand in self.objectors(name, specifier):
                self._move_dependant(dependant, name, demand)

    def _declared_source(self, name: str) -> Source:
        """What the index has under the name of a `name @ url` requirement may be a stranger's package."""
        declared = (each for copy in self.present.values() for each in copy.requires if each.name == name)
        url = next((without_secrets(each.url) for each in declared if each.url), "")
        return Source(direct=f"{name} @ {url}") if url else DEFAULT_SOURCE

    def _move_dependant(self, dependant: Distribution, name: str, demand: str) -> None:
        change = self.changes[name]
        conflict = f"{dependant.name} {dependant.version} requires {name}{demand}"
        if self.moves(dependant.name):
            return
        if dependant.name == "torch":
            raise ImpossibleError(f"{name}{change.specifier} is needed, but {conflict}.")
        if dependant.editable:
            self.note(change.faults, f"Your own {conflict}: relax that in {dependant.editable}.")
            return
        assert change.old
        side = ">" if ranges.lies_above(change.specifier, change.old.version) else "<"
        self.install(dependant.name, side + dependant.public_version, change.faults, conflict)

    def reinstall(
        self, name: str, faults: Faults, why: str = "", source: Source | None = None, basis: Basis = ""
    ) -> None:
        """The same version again, unless the package is replaced anyway."""
        _check_name(name)
        if earlier := self.changes.get(name):
            self.changes[name] = earlier._replace(faults=earlier.faults | faults)
            return
        copy = self.present.get(name)
        if copy is None:
            self.install(name, "", faults, why)
            return
        version = copy.version if source is None else copy.public_version
        specifier = f"=={version}" if ranges.parse(version) else ""
        source = source or self.source_of(copy)
        self.changes[name] = Change("reinstall", name, faults, copy, specifier, source, why, basis)

    def source_of(self, copy: Distribution) -> Source:
        """Where exactly this build came from."""
        if copy.editable:
            return Source(direct=copy.editable, editable=True)
        if copy.conda and not is_private(copy):
            return Source(conda=True)
        if copy.source.startswith("file:") and "#subdirectory=" not in copy.source:
            return Source(direct=local_path(copy.source))
        if copy.source:
            return Source(direct=f"{copy.name} @ {copy.source}")
        return published_at(self.snapshot, self.torch, copy)

    def hold_sources(self) -> None:
        """What came from a repository, a file or a URL comes from there again, or stays."""
        for name, change in self.changes.items():
            old = change.old
            if old is None or not is_private(old):
                continue
            direct, came = self.source_of(old).direct, f"{name} {old.version} came from {old.source}"
            if change.kind == "install":
                direct = self._other_wheel(change, direct)
                if not direct:
                    raise ImpossibleError(
                        f"{name}{change.specifier or ' in another release'} is needed, but {came}, and an "
                        "index may have a stranger's package by that name: install it from its own source."
                    )
            elif direct.endswith(".whl") and change.source.direct != direct:
                raise ImpossibleError(
                    f"{came}, and another build is needed: install one from its own source."
                )
            elif not direct.startswith(f"{name} @ ") and not self.disk.exists(direct):
                raise ImpossibleError(f"{came}, which is gone: bring it back, or install {name} yourself.")
            self.changes[name] = change._replace(source=Source(direct=direct, build=change.source.build))

    def _other_wheel(self, change: Change, wheel: str) -> str:
        """The newest that fits, of those that lie beside the installed one and have its name and tags."""
        own = os.path.basename(wheel).split("-")
        fitting = []
        for path in self.disk.wheels_beside(wheel) if wheel.endswith(".whl") else ():
            parts = os.path.basename(path).split("-")
            version = ranges.parse(parts[1]) if (parts[0], parts[-3:]) == (own[0], own[-3:]) else None
            if version and path != wheel and ranges.admits(change.specifier, parts[1]):
                fitting.append((version, path))
        return max(fitting)[1] if fitting else ""


def is_private(copy: Distribution) -> bool:
    """A wheel that was fetched by its address from a public index is as good as any other from there."""
    return bool(copy.source) and not copy.source.startswith(_PUBLIC)


def _check_name(name: str) -> None:
    """An installer would read anything else as an option, a path or a URL."""
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", name):
        raise ImpossibleError(f"{name!r} is not a name that an installer accepts.")
