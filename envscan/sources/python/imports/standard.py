"""What the target's standard library lacks. Its source tells, and for compiled modules, tables do."""

import sys
from typing import Any

from envscan import knowledge
from envscan.model.facts.interpreter import Interpreter
from envscan.sources.python.imports.finder import Finder


class StandardLibrary:
    def __init__(self, interpreter: Interpreter, finder: Finder) -> None:
        self._tables: dict[str, Any] = knowledge.load("imports")["standard"]
        self._finder = finder
        # setuptools brings its own distutils, and a hook that puts it in place.
        self._hooked = {"distutils"} if finder.find("_distutils_hack") else set()
        self._found = finder.find("collections") is not None
        self.lacking: dict[str, dict[str, str]] = {}  # module -> name -> why
        for table, verb in (("removed_names", "removed"), ("added_names", "added")):
            for version, modules in self._tables[table].items():
                is_past = interpreter.version_info >= tuple(map(int, version.split(".")))
                for module, names in modules.items() if is_past == (verb == "removed") else ():
                    self.lacking.setdefault(module, {}).update(
                        dict.fromkeys(names, f"{verb} in Python {version}")
                    )

    def is_supplied(self, name: str) -> bool:
        """Whether a module without a file is there all the same."""
        top = name.partition(".")[0]
        return top in self._hooked or (not self._found and top in sys.stdlib_module_names)

    def why_missing(self, name: str) -> str | None:
        """None unless `name` is, or once was, a standard module."""
        top = name.partition(".")[0]
        for version, modules in self._tables["removed_modules"].items():
            if top in modules and top == name:
                return f"removed in Python {version}"
        return "" if top in sys.stdlib_module_names else None

    def without_compiled_part(self) -> dict[str, str]:
        """Standard modules that cannot be imported -> the part that they lack."""
        find = self._finder.find
        readable = find("_struct") is not None  # every Python has this one
        return {
            name: part
            for name, part in self._tables["compiled"].items()
            if readable and (module := find(name)) and module.standard and not find(part)
        }
