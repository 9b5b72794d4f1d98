"""Imports: an installed module is really imported, and one of the user's is gone through instead."""

import ast
import importlib
import importlib.util
import os
import sys
import warnings
from importlib.machinery import PathFinder, SourceFileLoader

from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal.state import Frame, State
from envscan.agent.rehearsal.values import UNKNOWN, Module, Real, Scope, Source, StandIn, Value, real

MYPY = False
if MYPY:
    from typing import Any

_DEEPEST = 60  # files and calls inside one another


class _BytecodeReader(SourceFileLoader):
    """Its `get_code` fails where Python's would on damaged bytecode, and compiles and writes nothing."""

    def source_to_code(self, *_: "Any", **__: "Any") -> "Any":  # type: ignore[override]
        return None

    def set_data(self, *_: "Any", **__: "Any") -> None:
        pass


class Importing(State):
    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self.imported: "list[str]" = []  # what the job's own statements have really imported
        self._own: "dict[str, Value]" = {}
        self._failing: "set[str]" = set()  # top-level modules whose import has failed

    def packages(self) -> "set[str]":
        return {name.partition(".")[0] for name in self.imported}

    def is_installed(self, top: str) -> bool:
        return top in sys.modules or bool(self.spec_of(top))

    def run_file(
        self, path: str, name: str, module: "Module | None" = None, package: "str | None" = None
    ) -> None:
        scope = (module or self.new_module(path, name, None)).scope
        if package is not None:
            scope.source.package = package
        try:
            with open(path, "rb") as file:
                scope.source.text = importlib.util.decode_source(file.read())
        except (OSError, SyntaxError, ValueError):
            return  # reading has reported it
        self.run_text(scope, [(0, scope.source.text)])

    def run_text(self, scope: Scope, pieces: "list[tuple[int, str]]") -> None:
        """A piece with a number is that cell of a notebook."""
        body: "list[Any]" = []
        for cell, text in pieces:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    tree = ast.parse(text)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
            for node in ast.walk(tree) if cell else ():
                vars(node)["lineno"] = cell
            body += tree.body
        if scope.source.is_own:
            self.own_texts.append(scope.source.text)
        self.run_frame(Frame(scope, self.is_sure), body)

    def run_frame(self, frame: Frame, body: "list[Any]") -> str:
        if len(self.frames) > _DEEPEST:
            return ""
        self.frames.append(frame)
        try:
            return self.block(body)
        except RecursionError:
            self.unfollowed.append(frame.scope.source.path)
            return ""
        finally:
            self.frames.pop()

    def new_module(self, path: str, name: str, folders: "list[str] | None") -> Module:
        is_own = name == "__main__" or self.attempts.guard.is_users(path)
        scope = Scope(Source(path, name, "", is_own))
        scope.names.update(__name__=Real(name), __file__=Real(path))
        if folders is not None:
            scope.source.package = name
        return Module(scope, folders)

    def absolute(self, name: "str | None", level: int) -> str:
        """Empty if it climbs out of its package."""
        parts = self.frame.scope.source.package.split(".")
        base = ".".join(parts[: max(len(parts) - level + 1, 0)]) if level else ""
        return "" if level and not base else ".".join(filter(None, (base, name)))

    def module(self, name: str) -> Value:
        top = name.partition(".")[0]
        if not top:
            return UNKNOWN
        if issubclass(type(sys.modules.get(top)), StandIn) and top not in self._own:
            return UNKNOWN
        if top in self._own or self._own_spec(top):
            return self._own_module(name)
        is_loaded = sys.modules.get(name) is not None
        if not is_loaded and (not self.is_certain or (top in self._failing and not self.handlers)):
            return UNKNOWN  # a package that has failed once is left in no state to tell more
        if not is_loaded:
            self.attempts.announce(kind="import", subject=name, site=self.site())
        known = len(self.failures)
        thing = self.attempt("import", name, importlib.import_module, name)
        if isinstance(thing, Value):
            self._note_failing(top, known)
            return thing
        if self.in_own_code and name not in self.imported:
            self.imported.append(name)
        return real(thing, name)

    def _note_failing(self, top: str, known: int) -> None:
        for failure in self.failures[known:]:
            touched = {frame["module"].partition(".")[0] for frame in failure["frames"]}
            if self._failing & touched:
                self.failures.remove(failure)
            self._failing |= {each for each in touched | {top} if each not in sys.modules}

    def spec_of(self, top: str) -> "Any":
        """As the job would find it: envscan's agent has imported standard modules that the job may hide."""
        if top in self.attempts.order["started_with"] or top in sys.builtin_module_names:
            return None
        try:
            if top in sys.modules:
                is_standard = "-packages" not in (getattr(sys.modules[top], "__file__", None) or "-packages")
                return PathFinder.find_spec(top) if is_standard else None
            return self.attempts.run(importlib.util.find_spec, top)
        except Failed:
            return None

    def _own_spec(self, top: str) -> "Any":
        spec = self.spec_of(top)
        places = (
            [spec.origin] if spec and spec.has_location else getattr(spec, "submodule_search_locations", None)
        )
        return spec if places and all(map(self.attempts.guard.is_users, places)) else None

    def _own_module(self, name: str) -> Value:
        if name in self._own:
            return self._own[name]
        parent_name, _, last = name.rpartition(".")
        parent = self._own_module(parent_name) if parent_name else None
        if name in self._own:  # its package has imported it
            return self._own[name]
        if parent is None:
            spec = self._own_spec(name)
        else:  # by its last part: a namespace's search would look for its parent in sys.modules
            folders = parent.folders if isinstance(parent, Module) else None
            spec = PathFinder.find_spec(last, folders) if folders else None
        if not spec or (spec.has_location and not spec.origin.endswith(".py")):
            return UNKNOWN
        places = spec.submodule_search_locations
        folders = None if places is None else list(getattr(places, "_path", places))
        module = self._own[name] = self.new_module(spec.origin if spec.has_location else "", name, folders)
        if isinstance(parent, Module):
            parent.scope.names[last] = module
        if spec.has_location:
            was_sure = self.is_sure
            try:
                if os.access(spec.origin, os.R_OK):  # or reading has reported it
                    self.attempt("import", name, _BytecodeReader(name, spec.origin).get_code, name)
                self.run_file(spec.origin, name, module)
            except BaseException:
                was_sure = False
                raise
            finally:
                if not was_sure:  # a later import may be the one that runs it
                    del self._own[name]
        return module

    def add_module(self, name: str, value: Value, shim: "Any") -> None:
        """The job puts it in sys.modules."""
        if name and not (self.is_sure is False and name in sys.modules):
            sys.modules[name] = shim
            if isinstance(value, Module):
                self._own[name] = value

    def add_folder(self, folder: str, is_first: bool) -> None:
        folder = os.path.normpath(os.path.join(self.working_folder, folder))
        self.attempts.guard.add(folder)
        sys.path.insert(0 if is_first else len(sys.path), folder)
