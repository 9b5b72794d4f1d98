"""`Disk`, answered from this machine's files."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice
from typing import Any

from envscan.formats.record import Recorded, wheel_record
from envscan.model.facts.distributions import Distribution, normalise
from envscan.model.facts.interpreter import Interpreter
from envscan.repair import contents
from envscan.repair.disk import Declared, Disk

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MOST_FOLDERS = 2000
_START_UP = ".bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile .pam_environment"
_SYSTEM_START_UP = "/etc/environment /etc/profile /etc/profile.d/*.sh /etc/bash.bashrc /etc/bashrc"
_IN_ENVIRONMENT = "bin/activate etc/conda/activate.d/* conda-meta/state"


class LiveDisk(Disk):
    def __init__(self, python: Interpreter, variables: Mapping[str, str]) -> None:
        self._python, self._variables = python, variables
        self.home = variables.get("HOME") or variables.get("USERPROFILE") or os.path.expanduser("~")

    def unused(self, path: str) -> str:
        stem, suffix = (path[:-3], ".py") if path.endswith(".py") else (path, "")
        number = 1
        while os.path.lexists(path):
            number += 1
            path = f"{stem}{number}{suffix}"
        return path

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def is_on_path(self, program: str) -> bool:
        return shutil.which(program, path=self._variables.get("PATH")) is not None

    def can_rename(self, path: str) -> bool:
        return os.access(os.path.dirname(path), os.W_OK)

    def top_level(self, copy: Distribution, module: str) -> list[str]:
        with suppress(OSError):
            names = sorted(os.listdir(copy.location))
            return [
                name
                for name in names
                if name == module or re.fullmatch(rf"{re.escape(module)}\.(.*\.)?(py|so|pyd)", name)
            ]
        return []

    def is_linked(self, path: str) -> bool:
        with suppress(OSError, ValueError):
            return os.stat(path).st_nlink > 1
        return False

    def sharers(self, copy: Distribution, others: list[Distribution]) -> list[str]:
        # Every package of a namespace such as `nvidia` owns its empty __init__.py, and none needs it.
        mine = {name for name in record_of(copy) if not self._is_empty(copy, name)}
        nearby = [other for other in others if other.location == copy.location]
        return [other.name for other in nearby if not mine.isdisjoint(record_of(other))]

    def _is_empty(self, copy: Distribution, name: str) -> bool:
        with suppress(OSError, ValueError):
            return os.path.getsize(os.path.join(copy.location, name)) == 0
        return False

    def has_name(self, copy: Distribution, module: str, name: str) -> bool:
        return contents.has_name(copy.location, module, name)

    def wheels_beside(self, wheel: str) -> list[str]:
        return glob.glob(os.path.join(glob.escape(os.path.dirname(wheel)), "*.whl"))

    def moved_checkout(self, copy: Distribution, working_folder: str) -> str:
        if not copy.editable or os.path.exists(copy.editable):
            return ""
        roots = (working_folder, os.path.dirname(copy.editable), self.home)
        nearby = (folder for root in roots for folder in islice(_folders(root), _MOST_FOLDERS))
        found = {os.path.realpath(folder) for folder in nearby if _project_name(folder) == copy.name}
        return found.pop() if len(found) == 1 else ""

    def borrowed_pip(self) -> tuple[str, ...]:
        """The wheel that ensurepip would install runs as it is, and leaves no pip behind."""
        libraries = [entry.path for entry in self._python.path if entry.origin == "standard library"]
        folders = [os.path.join(library, "ensurepip", "_bundled") for library in libraries]
        folders += ["/usr/share/python-wheels"] if self._python.base_prefix == "/usr" else []
        for folder in folders:
            for wheel in glob.glob(os.path.join(glob.escape(folder), "pip-*.whl")):
                return (self._python.executable, os.path.join(wheel, "pip"))
        if find_spec("pip"):
            return (sys.executable, "-m", "pip", "--python", self._python.executable)
        return ()

    def setters(self, variable: str, entry: str) -> list[str]:
        """Lines that name the entry are likelier, but it may be spelled through another variable."""
        patterns = [os.path.join(glob.escape(self.home), name) for name in _START_UP.split()]
        patterns += [os.path.join(glob.escape(self._python.prefix), name) for name in _IN_ENVIRONMENT.split()]
        files = [
            path for pattern in (*patterns, *_SYSTEM_START_UP.split()) for path in sorted(glob.glob(pattern))
        ]
        lines = []
        for path in (*files, *filter(None, self._variables.get("_LMFILES_", "").split(":"))):
            for number, line in enumerate(_text(path).splitlines(), 1):
                if re.search(rf"^[^#]*(?<![\w${{]){variable}\b", line) and "_OLD_" not in line:
                    lines.append((f"{path}:{number}", line))
        likelier = [place for place, line in lines if entry and entry.removeprefix(self.home) in line]
        return (likelier or [place for place, _ in lines])[:3]

    def declared(self, manifest: str, name: str) -> Declared | None:
        try:
            project = tomllib.loads(_text(manifest))
            lists = list(_requirement_lists(project, os.path.basename(manifest) == "pixi.toml"))
            for place, requirements in lists:
                heads = [re.split(r"[^\w.-]", each)[0] for each in requirements if isinstance(each, str)]
                if normalise(name) in map(normalise, heads):
                    return place
        except (ValueError, TypeError, AttributeError):
            pass  # the project's own tool will say what is wrong with it
        return None


def _folders(root: str, depth: int = 3) -> Iterator[str]:
    """Nearest first."""
    yield root
    for level in range(1, depth + 1):
        yield from glob.iglob(os.path.join(glob.escape(root), *"*" * level, ""))


def _project_name(folder: str) -> str:
    for name in ("pyproject.toml", "setup.cfg", "setup.py"):
        if found := re.search(r"""(?m)(?:^|setup\()[ \t]*name\s*=\s*["']?([\w.-]+)""", _text(folder, name)):
            return normalise(found[1])
    return ""


def _requirement_lists(project: dict[str, Any], is_pixi: bool) -> Iterator[tuple[Declared, Any]]:
    tool = project.get("tool", {})
    poetry, pixi = tool.get("poetry", {}), project if is_pixi else tool.get("pixi", {})
    yield Declared(), project.get("project", {}).get("dependencies", ())
    yield Declared(), poetry.get("dependencies", ())
    for name, feature in {"": pixi, **pixi.get("feature", {})}.items():
        for key in ("dependencies", "pypi-dependencies"):
            yield Declared("feature" if name else "", name), feature.get(key, ())
    for name, requirements in project.get("project", {}).get("optional-dependencies", {}).items():
        yield Declared("feature" if pixi else "optional", name), requirements
    for name, requirements in project.get("dependency-groups", {}).items():
        yield Declared("feature" if pixi else "group", name), requirements
    for name, group in poetry.get("group", {}).items():
        yield Declared("group", name), group.get("dependencies", ())


def _text(*parts: str) -> str:
    return contents.read(os.path.join(*parts)).decode("utf-8", "replace")


def record_of(copy: Distribution) -> dict[str, Recorded]:
    return wheel_record(_text(copy.location, copy.metadata, "RECORD"))
