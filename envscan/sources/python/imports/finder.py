"""Which file an import name leads to: Python's path finder, over folder listings."""

import os
from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from envscan.formats.python.outline import absolute
from envscan.model.facts.interpreter import Interpreter, PathEntry
from envscan.model.facts.statements import Import, with_packages
from envscan.sources.python.imports.archives import open_archive
from envscan.sources.python.imports.editables import Hooks, Redirect
from envscan.system.inputs import Inputs

ModuleKind = Literal["source", "extension", "bytecode", "namespace", "built-in", "archive"]

PROJECT_ORIGINS = ("working folder", "PYTHONPATH")
_BINARY_SUFFIXES = (".so", ".pyd")
_CODE_SUFFIXES = (".py", ".pyw", ".pyc", ".pyi", *_BINARY_SUFFIXES)
_STANDARD = PathEntry("", "standard library")


class Module(NamedTuple):
    name: str
    kind: ModuleKind
    path: str  # its file; for a namespace, its first folder
    entry: PathEntry
    folders: tuple[str, ...] = ()  # where its submodules are
    root: str = ""  # the outermost regular package around it: `google.protobuf`, not `google`
    is_program: bool = False  # it runs as __main__

    @property
    def standard(self) -> bool:
        return self.entry.origin == "standard library"

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]

    def absolute(self, name: str) -> str:
        """The full name of what it imports as `name`; empty if that climbs out of its package."""
        return absolute(name, self.name if self.folders else self.name.rpartition(".")[0])

    def named_in(self, statement: Import) -> list[str]:
        """The modules that one of its statements may import."""
        base = self.absolute(statement.module)
        return [base, *(f"{base}.{name}" for name in statement.names)] if base else []


class Finder:
    def __init__(self, inputs: Inputs, python: Interpreter, path: Sequence[PathEntry]) -> None:
        self.inputs, self.python = inputs, python
        self._builtin = frozenset(python.builtin_modules)
        self._frozen = frozenset(python.frozen_modules)
        self._started = frozenset((*python.startup_modules, "__main__"))
        sources = (".py", ".pyw") if python.platform == "win32" else (".py",)
        self._kinds: dict[str, ModuleKind] = dict.fromkeys(python.extension_suffixes, "extension")
        self._kinds |= dict.fromkeys(sources, "source")
        self._kinds[".pyc"] = "bytecode"
        self._found: dict[str, Module | None] = {}
        self._indexes: dict[str, dict[str, list[str]]] = {}
        self._archives: set[str] = set()
        self._entries: dict[str, list[PathEntry]] = {}  # top-level name -> the entries that may hold it
        self.path = list({entry.path: entry for entry in reversed(path)}.values())[::-1]
        for entry in self.path:
            for name in self.index(entry.path, entry) or self._index_archive(entry.path):
                self._entries.setdefault(name, []).append(entry)
        self.hooks = Hooks(inputs, python)
        self._mapped_parents = {each for name in self.hooks.mapped for each in with_packages(name)[:-1]}

    def add(self, entry: PathEntry, first: bool, too_late: Container[str]) -> None:
        """A folder that the job puts on sys.path, after it has imported the names `too_late`."""
        entry = next((each for each in self.path if each.path == entry.path), entry)
        others = [each for each in self.path if each != entry]
        self.path = [entry, *others] if first else list(dict.fromkeys((*self.path, entry)))
        for name in self.index(entry.path, entry):
            if name not in too_late and name not in self._started:
                entries = self._entries.get(name, [])
                self._entries[name] = list(dict.fromkeys((entry, *entries) if first else (*entries, entry)))
        self._found.clear()

    def find(self, name: str) -> Module | None:
        try:
            return self._found[name]
        except KeyError:
            if parent := self._found.get(name.rpartition(".")[0] or "."):
                module = self._winner(name, parent)
            else:
                parent, lacked = self.nearest(name)
                module = None if lacked else parent
        self._found[name] = module
        return module

    def nearest(self, name: str) -> tuple[Module | None, str]:
        """The innermost module found on the way to `name`, and the child that this lacks, if any."""
        parent, end = None, -1
        while end < len(name):
            end = name.find(".", end + 1) % (len(name) + 1)
            if (prefix := name[:end]) not in self._found:
                self._found[prefix] = self._winner(prefix, parent)
            if self._found[prefix] is None:
                return parent, prefix or "."
            parent = self._found[prefix]
        return parent, ""

    def copies(self, name: str, parent: Module | None = None) -> Iterator[Module]:
        """Everything of that name, in search order. A namespace comes as one portion a folder."""
        if redirect := self.hooks.redirects.get(name):
            yield from self._redirected(name, redirect, parent.root if parent else "")
        if parent:
            for folder in parent.folders:
                if module := self._in_folder(folder, name, self._entry_of(folder, parent), parent.root):
                    yield module
        else:
            if name in self._builtin:
                yield Module(name, "built-in", "", _STANDARD, root=name)
            for entry in self._entries.get(name, ()):
                if entry.path in self._archives:
                    yield Module(name, "archive", os.path.join(entry.path, name), entry, root=name)
                elif module := self._in_folder(entry.path, name, entry, ""):
                    yield module
        if name in self.hooks.mapped:
            location, entry = self.hooks.mapped[name]
            folder, stem = os.path.split(location)
            if module := self._in_folder(folder, name, entry, parent.root if parent else "", stem):
                yield module

    def why_passed_over(self, module: Module) -> str:
        """Empty, unless Python has that name before it comes to the module's folder."""
        if module.name in self._frozen and not module.standard:
            return "Python has a frozen module of that name, which comes before sys.path"
        if module.entry.origin == "working folder" and module.name in self._started:
            return "Python imports that name before this folder joins sys.path"
        return ""

    def on_python_path(self, entry: PathEntry) -> str | None:
        """How PYTHONPATH spells that entry; None if it comes from elsewhere."""
        if entry.origin != "PYTHONPATH":
            return None
        for spelled in (self.inputs.variable("PYTHONPATH") or "").split(os.pathsep):
            folder = os.path.normpath(self.inputs.absolute(spelled))
            if os.path.normcase(folder) == os.path.normcase(entry.path):
                return spelled
        return entry.path

    def foreign_builds(self, name: str, parent: Module | None) -> list[Module]:
        """Compiled files of that name which this Python does not recognise."""
        stem = name.rpartition(".")[2]
        places = [(entry.path, entry) for entry in self._entries.get(name, ())]
        return [
            Module(name, "extension", os.path.join(folder, stem + suffix), entry)
            for folder, entry in ([(each, parent.entry) for each in parent.folders] if parent else places)
            for suffix in self.index(folder, entry).get(stem, ())
            if suffix.endswith(_BINARY_SUFFIXES) and suffix not in self._kinds
        ]

    def are_loadable(self, suffixes: Sequence[str]) -> bool:
        return any(suffix in self._kinds for suffix in suffixes)

    def is_hollow(self, module: Module) -> bool:
        """Whether it is a folder without code, such as a run's logs or what an uninstall left behind."""
        folders = list(module.folders) if module.kind == "namespace" else []
        seen = set()  # links may lead in a circle
        for folder in folders:
            for stem, suffixes in self.index(folder, module.entry).items():
                inner = os.path.join(folder, stem)
                if self._loadable(inner, suffixes, module.entry):
                    return False
                if "" in suffixes and stem.isidentifier() and self.inputs.real_path(inner) not in seen:
                    seen.add(self.inputs.real_path(inner))
                    folders.append(inner)
        return bool(folders)

    def index(self, folder: str, entry: PathEntry) -> dict[str, list[str]]:
        """Name before the first dot -> the suffixes that it has there; "" for a folder."""
        index = self._indexes.get(folder)
        if index is None:
            index = self._indexes[folder] = {}
            # A project's logs and checkpoints must not spoil the cache.
            kept = _CODE_SUFFIXES if entry.origin in (*PROJECT_ORIGINS, "editable") else ()
            for file, is_folder in self.inputs.listing(folder, kept).items():
                stem, dot, rest = file.partition(".")
                if is_folder != bool(dot):
                    index.setdefault(stem, []).append(dot + rest)
        return index

    def _winner(self, name: str, parent: Module | None) -> Module | None:
        portions = []
        for module in self.copies(name, parent):
            if module.kind == "namespace":
                portions.append(module)
            elif not self.why_passed_over(module):
                return self._with_other_portions(module, parent)
        if portions:
            chief = next((each for each in portions if each.entry.origin != "working folder"), portions[0])
            return chief._replace(folders=tuple(each.path for each in portions))
        if name in self._mapped_parents and name not in self.hooks.mapped:
            return Module(name, "namespace", "", PathEntry("", "editable"))
        is_there = name in self._started or name in self._frozen
        return Module(name, "built-in", "", _STANDARD, root=name) if is_there else None

    def _redirected(self, name: str, redirect: Redirect, root: str) -> Iterator[Module]:
        file, folders, entry = redirect
        if not file:
            yield from (Module(name, "namespace", folder, entry, (folder,), root) for folder in folders)
        elif not file.endswith(_BINARY_SUFFIXES):
            if self.inputs.stat(file):
                kind: ModuleKind = "bytecode" if file.endswith(".pyc") else "source"
                yield Module(name, kind, file, entry, folders, root or name)
        elif self.inputs.is_folder(entry.path):  # one that is missing is built on import
            kind = "extension" if self.inputs.stat(file) else "built-in"
            yield Module(name, kind, file, entry, folders, root or name)

    def _loadable(
        self, base: str, suffixes: Sequence[str], entry: PathEntry
    ) -> tuple[ModuleKind, str] | None:
        """The file that Python takes. It passes over a dangling link, which is not sought among its own."""
        for suffix, kind in self._kinds.items():
            if suffix in suffixes and (entry.origin == "standard library" or self.inputs.stat(base + suffix)):
                return kind, base + suffix
        return None

    def _with_other_portions(self, module: Module, parent: Module | None) -> Module:
        """A pkgutil-style namespace has an __init__.py in every portion."""
        places = parent.folders if parent else self._entries.get(module.name, ())
        if len(places) > 1 and module.folders and module.kind == "source":
            source = self.inputs.read_bytes(module.path) or b""
            if b"extend_path(" in source or b"declare_namespace(" in source:
                folders = [folder for each in self.copies(module.name, parent) for folder in each.folders]
                return module._replace(folders=tuple(folders), root=parent.root if parent else "")
        return module

    def _entry_of(self, folder: str, parent: Module) -> PathEntry:
        if len(parent.folders) > 1:
            location = folder.rsplit(os.sep, parent.name.count(".") + 1)[0]
            for entry in self._entries.get(parent.name.partition(".")[0], ()):
                if entry.path.rstrip(os.sep) == location:
                    return entry
        return parent.entry

    def _in_folder(
        self, folder: str, name: str, entry: PathEntry, root: str, stem: str = ""
    ) -> Module | None:
        stem = stem or name.rpartition(".")[2]
        suffixes = self.index(folder, entry).get(stem)
        if not suffixes:
            return None
        base = folder + stem if folder.endswith(os.sep) else folder + os.sep + stem
        initialisers = self.index(base, entry).get("__init__") if "" in suffixes else None
        if initialisers and (file := self._loadable(f"{base}{os.sep}__init__", initialisers, entry)):
            return Module(name, *file, entry, (base,), root or name)
        if file := self._loadable(base, suffixes, entry):
            return Module(name, *file, entry, (), root or name)
        return Module(name, "namespace", base, entry, (base,), root) if "" in suffixes else None

    def _index_archive(self, path: str) -> list[str]:
        if not self.inputs.is_file(path):
            return []
        self._archives.add(path)
        return self.inputs.fact("archive", path, self._archived_names)

    def _archived_names(self, path: str) -> list[str]:
        archive = open_archive(self.inputs, path)
        members = [name for name in archive.namelist() if name.endswith(_CODE_SUFFIXES)] if archive else []
        return sorted({name.partition("/")[0].partition(".")[0] for name in members})


def script_module(path: str) -> Module:
    return Module("__main__", "source", path, PathEntry("", "working folder"), root=path, is_program=True)
