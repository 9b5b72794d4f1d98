"""Whose a module is: an installed distribution's, or the user's own, and what the user's own hides."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from envscan.model.facts.distributions import Distribution
from envscan.sources.python.imports.finder import PROJECT_ORIGINS, Finder, Module


class Shadowing(NamedTuple):
    """A project's module that wins over another."""

    winner: Module
    hidden: Module
    checkout: bool  # it is another copy of the same package


class ModuleOwners:
    def __init__(self, finder: Finder, installed: Iterable[Distribution]) -> None:
        self._inputs, self._finder = finder.inputs, finder
        self._by_module: dict[str, list[Distribution]] = {}
        for copy in installed:
            for name in dict.fromkeys((*copy.modules, *copy.main_imports)):
                self._by_module.setdefault(name, []).append(copy)
        self.shadowing: dict[str, Shadowing] = {}
        self._own: set[str] = set()
        for entry in finder.path:
            for name in finder.index(entry.path, entry) if entry.origin in PROJECT_ORIGINS else ():
                self._sort(name)

    def is_own(self, module: Module) -> bool:
        return module.entry.origin in PROJECT_ORIGINS and module.top in self._own

    def claimants(self, name: str) -> list[Distribution]:
        """The distributions that install `name`, or else the nearest package around it."""
        while name and name not in self._by_module:
            name = name.rpartition(".")[0]
        return self._by_module.get(name, [])

    def provider(self, module: Module) -> Distribution | None:
        for copy in self.claimants(module.name):
            if copy.location == module.entry.path or (copy.editable and self._inside(module, copy.editable)):
                return copy
        return None

    def package(self, module: Module) -> str:
        """The name to blame: empty for the standard library and the user's own files."""
        if module.standard or module.name == "__main__" or self.is_own(module):
            return ""
        copy = self.provider(module)
        return copy.name if copy else module.top

    def _sort(self, name: str) -> None:
        winner = self._finder.find(name) if name.isidentifier() else None
        if winner is None or winner.entry.origin not in PROJECT_ORIGINS:
            return
        installed = self.provider(winner) is not None
        hidden = self._hidden_by(winner)
        is_chosen = winner.entry.added_by  # the job put that folder first
        if hidden and not is_chosen and (hidden.standard or not installed):
            self.shadowing[name] = Shadowing(winner, hidden, self._is_checkout(winner, hidden))
            installed |= self.shadowing[name].checkout
        if not installed:
            self._own.add(name)

    def _hidden_by(self, winner: Module) -> Module | None:
        if winner.kind == "namespace" or winner.name in ("__main__", "__init__", "test"):
            return None
        others = (each for each in self._finder.copies(winner.name) if each.entry.origin != "working folder")
        for other in others:
            if other.entry.origin == "PYTHONPATH" and not self.provider(other):
                continue  # the order of one's own folders is one's own choice
            if self._inputs.real_path(other.path) == self._inputs.real_path(winner.path):
                return None
            if not self._finder.is_hollow(other):
                return other
        return None

    def _is_checkout(self, winner: Module, hidden: Module) -> bool:
        """Whether most of the installed package's modules are in the project's folder too."""
        if not winner.folders or not hidden.folders:
            return False
        ours, theirs = (set(self._finder.index(each.folders[0], each.entry)) for each in (winner, hidden))
        theirs.discard("__init__")
        return len(ours & theirs) * 2 > len(theirs) > 1

    def _inside(self, module: Module, folder: str) -> bool:
        real_path = self._inputs.real_path
        return os.path.join(real_path(module.entry.path), "").startswith(os.path.join(real_path(folder), ""))
