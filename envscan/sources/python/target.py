"""Which interpreter to scan."""

import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache

from envscan.knowledge.packages import package
from envscan.model.errors import BrokenInterpreter, ScanError
from envscan.model.facts.distributions import normalise
from envscan.sources.python import project
from envscan.system.inputs import head

_IN_A_PREFIX = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_WINDOWS_PROGRAMS = (".com", ".exe", ".bat", ".cmd")
_METADATA = (".dist-info", ".egg-info")
_TOOL_MARKS = ("pipx_metadata.json", "uv-receipt.toml", "envscan-private")
# How pip, uv and conda start a Python whose path does not fit a shebang: a line that is both sh and Python.
_TRAMPOLINE = r"""(?m)^'''exec' (.+?) "\$0" "\$@\""""
_OWN_FOLDER = r'"\$\(dirname .*"\$0".*\)"'


def choose(python: str | None, variables: Mapping[str, str], working_folder: str) -> tuple[str, str]:
    """The interpreter to scan and, where it is a project's own, that project's folder."""
    if python is not None:
        return find(python, variables), ""
    if not _is_activated(variables) and (found := project.environment(working_folder, variables)):
        return find(found.prefix, variables), found.folder
    return _the_shells(variables), ""


def find(python: str, variables: Mapping[str, str]) -> str:
    """The interpreter that a path, an environment's folder or a command's name stands for."""
    path = os.path.expanduser(python)
    if os.path.isdir(path):
        for name in (*_IN_A_PREFIX, "python", "python3", *(f".venv/{name}" for name in _IN_A_PREFIX)):
            candidate = os.path.join(path, name)
            if os.path.lexists(candidate) and not os.path.isdir(candidate):
                return _runnable(candidate)
        if _is_closed(os.path.join(path, _IN_A_PREFIX[0])):
            raise ScanError(f"cannot look into {python}: permission denied")
        raise BrokenInterpreter(
            f"{python} is a folder with no Python in it", "give an environment or its interpreter"
        )
    if not os.path.dirname(path) and (on_path := next(programs(path, variables), None)):
        return on_path
    if sys.platform == "win32" and not os.path.lexists(path) and os.path.lexists(f"{path}.exe"):
        path += ".exe"
    return _runnable(path)


def spellings(name: str, variables: Mapping[str, str]) -> list[str]:
    """The file names that a shell tries for a command."""
    if sys.platform != "win32":
        return [name]
    listed = (variables.get("PATHEXT") or ".exe;.bat;.cmd").lower().split(";")
    suffixes = tuple(suffix for suffix in listed if suffix in _WINDOWS_PROGRAMS)
    return [name] if name.lower().endswith(_WINDOWS_PROGRAMS) else [name + suffix for suffix in suffixes]


def users_programs(names: Collection[str], variables: Mapping[str, str]) -> dict[str, str]:
    """`users_program` for many names. A folder is listed, which takes fewer calls than asking for each."""
    holding: dict[str, list[str]] = {name: [] for name in names}
    for folder in _on_path(variables):
        present = names
        if sys.platform == "linux":  # elsewhere a file may be spelled otherwise
            with suppress(OSError):
                present = holding.keys() & os.listdir(folder)
        for name in present:
            holding[name].append(folder)
    found = {
        name: _first_of_the_users(_programs_in(folders, name, variables)) for name, folders in holding.items()
    }
    return {name: path for name, path in found.items() if path}


def programs(name: str, variables: Mapping[str, str]) -> Iterator[str]:
    """Every program called `name` on PATH, in order."""
    return _programs_in(_on_path(variables), name, variables)


def _on_path(variables: Mapping[str, str]) -> Collection[str]:
    return dict.fromkeys(variables.get("PATH", os.defpath).split(os.pathsep))


def _programs_in(folders: Collection[str], name: str, variables: Mapping[str, str]) -> Iterator[str]:
    for folder in folders:
        for spelling in spellings(name, variables):
            path = os.path.join(folder.strip('"') if sys.platform == "win32" else folder, spelling)
            if name and os.access(path, os.X_OK) and os.path.isfile(path):
                yield os.path.abspath(path)


def users_program(name: str, variables: Mapping[str, str]) -> str | None:
    """The first on PATH that does not belong to envscan's private environment."""
    return _first_of_the_users(programs(name, variables))


def _first_of_the_users(found: Iterator[str]) -> str | None:
    return next((path for path in found if not is_private(os.path.dirname(os.path.dirname(path)))), None)


def shebang(path: str) -> list[str]:
    """The command that a file is handed to; empty if it is no script."""
    line, _, rest = head(path).decode("utf-8", "surrogateescape").partition("\n")
    if not line.startswith("#!") or "\0" in line:
        return []
    if match := re.search(_TRAMPOLINE, "\n".join(rest.split("\n")[:3])):
        folder = shlex.quote(os.path.dirname(os.path.realpath(path)))
        return shell_words(re.sub(_OWN_FOLDER, lambda _: folder, match[1]))
    return line[2:].strip().split(None, 1)  # the kernel passes the rest as one argument


def shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def is_private(prefix: str) -> bool:
    """Whether `prefix` is an environment that exists only to run envscan."""
    if sys.prefix == sys.base_prefix or os.path.realpath(prefix) != os.path.realpath(sys.prefix):
        return False
    if any(os.path.exists(os.path.join(prefix, mark)) for mark in _TOOL_MARKS):
        return True
    folders = [entry for entry in sys.path if entry.endswith("-packages") and os.path.isdir(entry)]
    names = (name for folder in folders for name in os.listdir(folder))
    installed = {normalise(name.partition("-")[0]) for name in names if name.endswith(_METADATA)}
    # torch spares reading the metadata.
    return "torch" not in installed and all(package(name).seeded for name in installed - _own_needs())


@cache
def _own_needs() -> frozenset[str]:
    """envscan and all that it requires, without extras."""
    import importlib_metadata
    from packaging.requirements import Requirement

    names = ["envscan"]
    for name in names:
        with suppress(importlib_metadata.PackageNotFoundError):
            for wanted in map(Requirement, importlib_metadata.requires(name) or ()):
                applies = not wanted.marker or wanted.marker.evaluate({"extra": ""})
                if applies and normalise(wanted.name) not in names:
                    names.append(normalise(wanted.name))
    return frozenset(names)


def _is_activated(variables: Mapping[str, str]) -> bool:
    """conda activates its base in every shell, which says nothing of what the user means."""
    conda = "" if variables.get("CONDA_DEFAULT_ENV") == "base" else variables.get("CONDA_PREFIX")
    return any(prefix and not is_private(prefix) for prefix in (variables.get("VIRTUAL_ENV"), conda))


def _the_shells(variables: Mapping[str, str]) -> str:
    found = users_program("python", variables) or users_program("python3", variables)
    if sys.platform == "win32" and (found is None or "WindowsApps" in found):
        # The installer puts only the launcher on PATH, and Windows' own python.exe may only open its store.
        found = next(programs("py", variables), found)
    if found is None:
        raise ScanError(
            "there is no python or python3 on PATH", "activate an environment, or use --python PATH"
        )
    return found


def _is_closed(path: str) -> bool:
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)
    return False


def _runnable(path: str) -> str:
    if _is_closed(path):
        raise ScanError(f"cannot reach {path}: permission denied")
    if os.path.islink(path) and not os.path.exists(path):
        raise BrokenInterpreter(
            f"{path} is a link to {os.readlink(path)}, which does not exist",
            "the Python that this environment was made from is gone: create the environment again",
        )
    if not os.path.exists(path):
        raise BrokenInterpreter(f"there is no interpreter at {path or repr(path)}")
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise ScanError(f"{path} is not a program that can be run", "give a Python or an environment folder")
    return os.path.abspath(path)
