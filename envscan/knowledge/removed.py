"""checks/removed-names.toml: names that packages dropped or added, and bounds that no metadata has."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from envscan.knowledge import load


class Removal(NamedTuple):
    provider: str
    module: str
    names: Sequence[str]  # empty: the module itself went, with all below it
    present_in: str
    removed_in: str
    source: str


class Addition(NamedTuple):
    provider: str
    module: str
    names: Sequence[str]
    absent_in: str
    added_in: str
    source: str


class Bound(NamedTuple):
    """While each package of `when` is within its range, `package` must be within `specifier`."""

    package: str
    specifier: str
    when: Mapping[str, str]
    why: str
    source: str
    required: bool = False  # and must be installed


@cache
def removals() -> list[Removal]:
    return [Removal(**{"names": (), **row}) for row in load("removed-names")["removed"]]


@cache
def additions() -> list[Addition]:
    return [Addition(**row) for row in load("removed-names")["added"]]


@cache
def bounds() -> list[Bound]:
    return [Bound(**row) for row in load("removed-names")["bounds"]]


def removal(provider: str, module: str, name: str = "") -> Removal | None:
    return next((row for row in removals() if _covers(row, provider, module, name)), None)


def addition(provider: str, module: str, name: str = "") -> Addition | None:
    return next((row for row in additions() if _covers(row, provider, module, name)), None)


def _covers(row: Removal | Addition, provider: str, module: str, name: str) -> bool:
    changed = [f"{row.module}.{each}." for each in row.names] or [f"{row.module}."]
    return row.provider == provider and f"{module}.{name}.".startswith(tuple(changed))
