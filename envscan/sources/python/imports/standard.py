"""What the target's standard library lacks. Its source tells, and for compiled modules, tables do."""

import sys
from importlib import import_module

from envscan import knowledge
from envscan.model.versions import numbers
from envscan.sources.python.imports.finder import Finder


def is_supplied(name: str, finder: Finder) -> bool:
    """Whether a module without a file is there all the same."""
    top, tables = name.partition(".")[0], knowledge.load("imports")["standard"]
    if (hook := tables["supplied_by"].get(top)) and finder.find(hook):
        return True
    if finder.find("collections"):  # the standard library can be read
        return False
    removal = next((version for version, modules in tables["removed_modules"].items() if top in modules), "")
    return finder.python.version_info < numbers(removal) if removal else top in sys.stdlib_module_names


class StandardLibrary:
    def __init__(self, finder: Finder) -> None:
        self._finder, self._tables = finder, knowledge.load("imports")["standard"]
        self.lacking = {  # (module, name) -> why
            (module, name): f"{verb} in Python {version}"
            for verb in ("removed", "added")
            for version, modules in self._tables[f"{verb}_names"].items()
            if (finder.python.version_info >= numbers(version)) == (verb == "removed")
            for module, names in modules.items()
            for name in names
        }

    def is_for_windows(self, module: str, name: str) -> bool:
        return self._finder.python.platform != "win32" and name in self._tables["on_windows"].get(module, ())

    def may_lack(self, module: str, name: str) -> bool:
        """Where no source shows the names: whether envscan's own Python lacks it, and no table adds it."""
        if module not in self._tables["opaque"] or hasattr(import_module(module), name):
            return False
        return not any(name in each.get(module, ()) for each in self._tables["added_names"].values())

    def why_missing(self, name: str) -> str | None:
        """None unless `name` is, or once was, a standard module."""
        for version, modules in self._tables["removed_modules"].items():
            if name in modules:
                return f"removed in Python {version}"
        return "" if name.partition(".")[0] in sys.stdlib_module_names else None

    def without_compiled_part(self) -> dict[str, str]:
        """Standard modules that cannot be imported -> the part that they lack."""
        find = self._finder.find
        readable = find("_struct") is not None  # every Python has this one
        return {
            name: part
            for name, part in self._tables["compiled"].items()
            if readable and (module := find(name)) and module.standard and not find(part)
        }
