"""The states in which each environment has passed: a small file each, in the user's state folder.

A file is named for what it holds, and its time is that of the last pass. So any number of ranks can write
at once without a lock. Anything wrong with the folder costs a memory, never a scan.
"""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from envscan.system import digests, sealed
from envscan.system.cache_folder import is_private

MOST_INSTALLATIONS = 5  # sets of packages, for one environment
MOST_VARIANTS = 4  # of one set: other variables, machines and scopes
MOST_FILES = 400
MAX_BYTES = 128 << 10
_SECONDS_FOR_A_DRAFT = 600


class Name(NamedTuple):
    environment: str
    installation: str
    variant: str
    depth: str  # "whole" where every package was proved, else "part"


def digest(value: object) -> str:
    return digests.digest(ascii(value), 8)


def state_folder(variables: Mapping[str, str]) -> str | None:
    """envscan's own, which need not exist yet. None without a home: a scan makes none."""
    base = variables.get("XDG_STATE_HOME", "")
    if os.path.isabs(base):
        return os.path.join(base, "envscan")
    if sys.platform == "win32" and (base := variables.get("LOCALAPPDATA", "")):
        return os.path.join(base, "envscan")
    home = variables.get("HOME", "")
    with suppress(OSError, ValueError):
        if sys.platform != "win32" and os.stat(home).st_uid == os.geteuid():  # sudo may keep another's HOME
            return os.path.join(home, ".local", "state", "envscan")
    return None


def keep(variables: Mapping[str, str], name: Name, content: Callable[[], object]) -> None:
    """`content` is asked for only if the state is new."""
    if (folder := _folder(variables)) is None:
        return
    path = os.path.join(folder, "-".join(name))
    with suppress(OSError, ValueError):
        if _read(path) is not None:
            os.utime(path)
            return
        os.makedirs(folder, 0o700, exist_ok=True)
        if is_private(os.stat(folder)) and len(body := sealed.encode(content())) <= MAX_BYTES:
            sealed.write(path, body)
            _prune(folder, name.environment)


def kept(variables: Mapping[str, str], environment: str) -> Iterator[tuple[float, Any]]:
    """When each state last passed, and what it holds; the latest first."""
    with suppress(OSError, ValueError):
        if (folder := _folder(variables)) and is_private(os.stat(folder)):
            for passed, file in _latest_first(folder, environment):
                if (body := _read(os.path.join(folder, file))) is not None:
                    yield passed, sealed.decode(body)


def _folder(variables: Mapping[str, str]) -> str | None:
    own = state_folder(variables)
    return own and os.path.join(own, "passed")


def _read(path: str) -> bytes | None:
    return sealed.read(path, MAX_BYTES)


def _latest_first(folder: str, environment: str) -> list[tuple[float, str]]:
    found = []
    for file in os.listdir(folder):
        with suppress(OSError):  # another rank has just removed it
            if file.startswith(environment) and stat.S_ISREG(
                (status := os.lstat(f"{folder}/{file}")).st_mode
            ):
                found.append((status.st_mtime, file))
    return sorted(found, reverse=True)


def _prune(folder: str, environment: str) -> None:
    """A run of narrow scans, or of jobs with other variables, must not push out the last whole one."""
    variants: dict[str, list[str]] = {}
    spare, has_whole = [], False
    for passed, file in _latest_first(folder, environment):
        if file.endswith(sealed.DRAFT) or len(parts := file.split("-")) != len(Name._fields):
            spare += [file] * (time.time() - passed > _SECONDS_FOR_A_DRAFT)
            continue
        name = Name(*parts)
        (alike := variants.setdefault(name.installation, [])).append(file)
        is_old = list(variants).index(name.installation) >= MOST_INSTALLATIONS or len(alike) > MOST_VARIANTS
        spare += [file] * (is_old and (has_whole or name.depth != "whole"))
        has_whole |= name.depth == "whole"
    if len(os.listdir(folder)) > MOST_FILES:  # a call for each, so make room for a while
        spare += [file for _, file in _latest_first(folder, "")[MOST_FILES * 9 // 10 :]]
    for file in spare:
        with suppress(OSError):
            os.unlink(os.path.join(folder, file))
