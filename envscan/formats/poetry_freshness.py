"""Whether Poetry would install from a lock. As poetry/packages/locker.py of 1.8.5 and 2.5.4 decide it."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal

from envscan.formats.manifests import table

# stale: it was made for another pyproject.toml. old: only Poetry 1 takes it.
Outdated = Literal["", "stale", "old"]

_OF_PROJECT = ("requires-python", "dependencies", "optional-dependencies")
_OF_POETRY = ("dependencies", "source", "extras", "dev-dependencies")


def outdated(lock: Mapping[str, Any], project: Mapping[str, Any]) -> Outdated:
    """`project` is the pyproject.toml beside it, if there is one."""
    poetry, metadata = table(project, "tool", "poetry"), table(lock, "metadata")
    standard, groups = _part(table(project, "project"), _OF_PROJECT), table(project, "dependency-groups")
    own = _part(poetry, (*_OF_POETRY, "group"))
    by_poetry_1 = {**dict.fromkeys(_OF_POETRY), **own}

    def by_poetry_2(parts: Mapping[str, Any]) -> Mapping[str, Any]:
        parts = {key: each for key, each in parts.items() if each}
        return {**parts, "tool": {"poetry": own}} if parts else by_poetry_1

    # The groups count from Poetry 2.3, which still takes an earlier one's lock.
    accepted = (by_poetry_2({"project": standard, "dependency-groups": each}) for each in (groups, {}))
    if (own or standard) and str(metadata.get("content-hash")) not in map(_digest, accepted):
        return "old" if metadata.get("content-hash") == _digest(by_poetry_1) else "stale"
    return "" if "lock-version" in metadata else "old"


def _part(whole: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: whole[key] for key in keys if key in whole}


def _digest(content: Mapping[str, Any]) -> str:
    return sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()
