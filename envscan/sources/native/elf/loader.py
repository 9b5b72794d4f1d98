"""A process as glibc's loader would build it: dlopen with RTLD_NOW, without loading anything."""

import copy
from collections.abc import Callable, Iterator, Sequence

from envscan import knowledge
from envscan.formats.elf import ElfError
from envscan.model.facts.native import VariableEntry
from envscan.sources.native.elf.libraries import ElfLibrary, SymbolReference
from envscan.sources.native.elf.search import PRELOAD, GlibcSearch, MappedElf
from envscan.sources.native.loads import LoadAttempt, MappedLibrary, RoutedPath, SimulatedProcess, UnmetNeed

# Gives the path of a library that the search does not find, but that Python code loads beforehand.
Preloader = Callable[[str], str | None]
ElfNeed = UnmetNeed[ElfLibrary, SymbolReference]
ElfAttempt = LoadAttempt["GlibcProcess", ElfNeed]


class GlibcProcess(SimulatedProcess[ElfLibrary]):
    def __init__(self, search: GlibcSearch, entries: Sequence[VariableEntry]) -> None:
        self.search, self.entries = search, entries
        self.by_name = {}
        self.by_library: dict[ElfLibrary, MappedElf] = {}
        self.absent_drivers: list[str] = []
        self._global: list[MappedElf] = []

    def fork(self) -> "GlibcProcess":
        child = copy.copy(self)
        child.by_name, child.by_library = dict(self.by_name), dict(self.by_library)
        child.absent_drivers, child._global = list(self.absent_drivers), list(self._global)
        return child

    def suits(self, library: ElfLibrary, place: RoutedPath) -> bool:
        mine, theirs = library.header, self.search.program.library.header
        return not mine or not theirs or (mine.bits, mine.machine) == (theirs.bits, theirs.machine)

    def start(self) -> ElfNeed | None:
        """Map the executable, what is preloaded, and their dependencies."""
        search = self.search
        program = self._add(search.program.library, search.program.place, search.program.name, None)
        if loader := search.files.library(search.loader):
            self._add(loader, RoutedPath(search.loader, "the interpreter"), search.loader, None)
        preloads: list[tuple[str, VariableEntry | None]] = [
            (e.entry, e) for e in self.entries if e.variable == PRELOAD
        ]
        preloads += [(name, None) for name in (search.inputs.read_text("/etc/ld.so.preload") or "").split()]
        roots = [program]
        for name, source in preloads:
            for place, library in self.copies(name, program):
                if self.suits(library, place):
                    if not library.defect:  # the loader only warns about a preload that it cannot use
                        place = RoutedPath(place.path, PRELOAD if source else "/etc/ld.so.preload", source)
                        roots.append(self._add(library, place, name, program))
                    break
        self._global, failure = self._map(roots, set(), None)
        return failure or self._check_versions(self._global)

    def open(
        self,
        name: str,
        *,
        caller: MappedElf | None = None,
        share: bool = False,
        lazy: bool = False,
        preloader: Preloader | None = None,
    ) -> ElfNeed | None:
        """dlopen, with RTLD_GLOBAL if `share`. A failure leaves the process as it was."""
        staged = self.fork()
        caller = caller or self.search.program
        root = staged._find(name, caller, None, None)
        if isinstance(root, UnmetNeed):
            return root
        known = set(self.by_library.values())
        scope, failure = staged._map([root], known, preloader)
        new = [loaded for loaded in scope if loaded not in known]
        failure = failure or staged._check_versions(new) or (None if lazy else staged._bind(new, scope))
        if failure:
            failure.scope = tuple(scope)
            return failure
        self.by_name, self.by_library = staged.by_name, staged.by_library
        self.absent_drivers = staged.absent_drivers
        if share:
            self._global = list(dict.fromkeys(self._global + scope))
        return None

    def copies(self, name: str, asker: MappedElf) -> Iterator[tuple[RoutedPath, ElfLibrary]]:
        """The files that exist along the search, in order."""
        for place in self.search.places(name, asker, self.entries):
            if library := self.search.files.library(place.path):
                yield place, library

    def _map(
        self, roots: list[MappedElf], known: set[MappedElf], preloader: Preloader | None
    ) -> tuple[list[MappedElf], ElfNeed | None]:
        """The roots' closure, breadth first. Goes on past a missing library, to name the others too."""
        scope, failures = list(dict.fromkeys(roots)), []
        seen = set(scope)
        for loaded in scope:
            for name in () if loaded in known else loaded.library.needed:
                found = self._find(name, loaded, loaded, preloader)
                if not isinstance(found, UnmetNeed):
                    loaded.dependencies[name] = found
                elif found.problem == "missing" and name in knowledge.load("native")["libraries"]["driver"]:
                    self.absent_drivers.append(name)
                else:
                    failures.append(found)
            for dependency in loaded.dependencies.values():
                if dependency not in seen:
                    seen.add(dependency)
                    scope.append(dependency)
        if failures and failures[0].problem == "missing":
            names = dict.fromkeys(each.names[0] for each in failures if each.problem == "missing")
            failures[0].names = tuple(names)
        return scope, failures[0] if failures else None

    def _find(
        self, name: str, asker: MappedElf, parent: MappedElf | None, preloader: Preloader | None
    ) -> MappedElf | ElfNeed:
        if name in self.by_name:
            return self.by_name[name]
        foreign = None
        for place, library in self._candidates(name, asker, preloader):
            if not self.suits(library, place):
                foreign = foreign or MappedLibrary(library, place, name, parent)
            elif library.defect:
                return UnmetNeed("damaged", asker, (name,), MappedLibrary(library, place, name, parent))
            else:
                return self._add(library, place, name, parent)
        return UnmetNeed("processor" if foreign else "missing", asker, (name,), foreign)

    def _candidates(
        self, name: str, asker: MappedElf, preloader: Preloader | None
    ) -> Iterator[tuple[RoutedPath, ElfLibrary]]:
        yield from self.copies(name, asker)
        if preloader and (path := preloader(name)) and (library := self.search.files.library(path)):
            yield RoutedPath(path, "its package's Python code"), library

    def _add(self, library: ElfLibrary, place: RoutedPath, name: str, parent: MappedElf | None) -> MappedElf:
        loaded = self.by_library.setdefault(library, MappedLibrary(library, place, name, parent))
        self.by_name.setdefault(name, loaded)
        if library.soname:
            self.by_name.setdefault(library.soname, loaded)
        return loaded

    def _check_versions(self, new: list[MappedElf]) -> ElfNeed | None:
        for loaded in new:
            for name, versions in loaded.library.version_needs.items():
                provider = self.by_name.get(name)
                # A provider without any versions draws only a warning.
                if provider and provider.library.versions:
                    missing = tuple(each for each in versions if each not in provider.library.versions)
                    if missing:
                        return UnmetNeed("version", loaded, missing, provider)
        return None

    def _bind(self, new: list[MappedElf], scope: list[MappedElf]) -> ElfNeed | None:
        libraries = [loaded.library for loaded in self._global + scope]
        for loaded in reversed(new):  # dependencies are bound first
            needed = [each.library for each in loaded.dependencies.values()]
            try:
                missing = self.search.files.unresolved(loaded.library, needed, libraries)
            except ElfError as error:
                loaded.library.damage = str(error)
                return UnmetNeed("damaged", loaded.parent or loaded, (loaded.name,), loaded)
            if self.absent_drivers:
                missing = [symbol for symbol in missing if not symbol.name.startswith((b"cu", b"nvml"))]
            if missing:
                needs = loaded.library.version_needs.items()
                provider = next(
                    (self.by_name.get(name) for name, own in needs if missing[0].version in own), None
                )
                return UnmetNeed("symbol", loaded, provider=provider, symbols=tuple(missing))
        return None
