"""The job's own files as a whole: what they put on sys.path, and which of their functions they name."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from envscan.formats.python import patterns
from envscan.formats.python.scanner import names_of
from envscan.formats.python.sys_path import PathEdits, Place, Step
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.interpreter import PathEntry
from envscan.model.facts.job import Job
from envscan.sources.python.imports.finder import Finder, Module, absolute, script_module
from envscan.sources.python.imports.ownership import Ownership
from envscan.sources.python.imports.sources import Sources
from envscan.system.inputs import Inputs

# Ways to come by a function without spelling its name.
_COMPUTED_NAMES = re.compile(
    r"""getattr\((?![\w.]+, *["']\w+["'])|(?<![\w.])(?:globals|locals|eval|exec)\(|vars\(\)"""
    r"|Fire\(|getmembers|hydra|instantiate|import_module|jsonargparse|LightningCLI"
    r"|doctest|pytest|runpy|__dict__\["
)
_MAKES_FILES = re.compile(
    r"chdir|subprocess|os\.system|extract|unpack|clone|download|\.write|copy(?:tree|file)"
)


class OwnFiles:
    """Adds to `finder` the folders that they put on sys.path."""

    def __init__(
        self, inputs: Inputs, finder: Finder, sources: Sources, installed: Iterable[Distribution], job: Job
    ) -> None:
        self._inputs, self._finder, self._sources = inputs, finder, sources
        self._installed = list(installed)
        # Jupyter starts a kernel in the notebook's folder.
        notebooks = filter(sources.is_notebook, job.scripts)
        self._working_folder = next(map(os.path.dirname, notebooks), inputs.working_folder)
        self.ownership = Ownership(inputs, finder, self._installed)
        self.added: list[tuple[str, bool]] = []  # each folder, and whether it goes first
        self.understood: set[str] = set()  # files that change the path in no other way
        self._files: set[str] = set()
        self._imported: set[str] = set()  # top-level names, so far
        named = (*job.require, *job.if_installed)
        # Whoever asks for one of these modules may call anything in it.
        self._is_open = any(self._own(name) for name in named if name != job.module)
        programs = (*named, f"{job.module}.__main__") if job.module else named
        starts = [
            *map(script_module, job.scripts),
            *(each for name in programs for each in self._import(name)),
        ]
        pending = [iter(starts)]
        while pending:
            module = next(pending[-1], None)
            if module is None:
                pending.pop()
            elif module.path not in self._files:
                self._files.add(module.path)
                pending.append(self._run(module))

    def may_use(self, name: str, home: str) -> bool:
        """Whether a name that the file `home` defines may be used from outside it."""
        if self._is_open or home not in self._files or self._sources.is_notebook(home):
            return True  # a notebook's magic lines are not read
        files = self._words
        return "*" in files or bool(files.get(name, set()) - {home})

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        """Word -> the files that hold it; `*` for those that compute names."""
        files: dict[str, set[str]] = {}
        for path in self._files:
            text = self._sources.text(path)
            for word in {*re.findall(r"[^\W\d]\w*", text), *(["*"] if _COMPUTED_NAMES.search(text) else [])}:
                files.setdefault(word, set()).add(path)
        return files

    def _run(self, module: Module) -> Iterator[Module]:
        """The own modules that it imports, each found on the path as it is by then."""
        for kind, subject in self._steps(module.path):
            if kind == "import":
                yield from self._import(absolute(subject, module))
            elif self._inputs.is_folder(subject):
                self._add(subject, kind == "first", module.path)
            elif self._inputs.stat(subject):  # an archive
                self.understood.discard(module.path)
        for name, names, guard in self._sources.own(module.path).statements:
            base = absolute(name, module)
            for each in (base, *(f"{base}.{inner}" for inner in names_of(names))):
                yield from self._import(each, note=not guard)

    def _steps(self, path: str) -> list[Step]:
        inputs, sources = self._inputs, self._sources
        tree = sources.tree(path) if sources.own(path).lines and sources.changes_path(path) else None
        if tree is None:
            return []
        edits = PathEdits(tree, Place(path, self._working_folder, inputs.real_path, inputs.variable))
        text = sources.text(path)
        if edits.understood == patterns.count_path_edits(text) and not (
            _MAKES_FILES.search(text) or sources.is_notebook(path)
        ):
            self.understood.add(path)
        return edits.steps

    def _add(self, folder: str, first: bool, by: str) -> None:
        holds_packages = any(name.endswith(".dist-info") for name in self._inputs.listing(folder, (".py",)))
        entry = PathEntry(folder, ".pth" if holds_packages else "working folder", added_by=by)
        self._finder.add(entry, first, self._imported)
        self.added.append((folder, first))
        self.ownership = Ownership(self._inputs, self._finder, self._installed)

    def _import(self, name: str, note: bool = True) -> Iterator[Module]:
        parts = name.split(".") if name else []
        if parts and note:
            self._imported.add(parts[0])
        for count in range(1, len(parts) + 1):
            module = self._own(".".join(parts[:count]))
            if module is None:
                return
            if module.kind == "source":
                yield module

    def _own(self, name: str) -> Module | None:
        module = self._finder.find(name.partition(".")[0])
        return self._finder.find(name) if module and self.ownership.is_own(module) else None
