"""Names that packages dropped or added, and bounds that no metadata has.

checks/removed-names.toml is asked first: it knows patch releases, and what reading cannot see.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from envscan.knowledge import history, load
from envscan.knowledge.history import Life
from envscan.model.versions import numbers


class Removal(NamedTuple):
    present_in: str
    removed_in: str
    source: str


class Addition(NamedTuple):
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
    required: bool  # and must be installed


@cache
def bounds() -> list[Bound]:
    return [
        Bound(name, row["specifier"], row["when"], row["why"], row["source"], row.get("required", False))
        for row in load("removed-names")["bounds"]
        for name in row["packages"]
    ]


def lives(provider: str, module: str, name: str = "") -> list[Life]:
    """The runs of releases that have it, oldest first."""
    read = history.of_name(provider, f"{module}.{name}".rstrip("."))
    if row := _row("removed", provider, module, name):
        return [Life(provider, row["present_in"], row["present_in"], after=row["removed_in"])]
    if (row := _row("added", provider, module, name)) and not (read and read[-1].after):
        return [Life(provider, row["added_in"], row["added_in"], before=row["absent_in"])]
    return read


def removal(provider: str, module: str, name: str = "") -> Removal | None:
    if row := _row("removed", provider, module, name):
        return Removal(row["present_in"], row["removed_in"], row["source"])
    for life in lives(provider, module, name)[-1:]:
        ceiling = numbers(life.ceiling)
        if ceiling and numbers(life.after)[: len(ceiling)] == ceiling:  # no series between them went unread
            return Removal(life.last, life.ceiling, f"{provider} {life.after} on PyPI")
    return None


def was_dropped(module: str, name: str) -> bool:
    """From some release on, by a row of the table."""
    return any(_row("removed", provider, module, name) for provider in load("removed-names")["removed"])


def addition(provider: str, module: str, name: str = "") -> Addition | None:
    if row := _row("added", provider, module, name):
        return Addition(row["absent_in"], row["added_in"], row["source"])
    found = [life for life in lives(provider, module, name)[:1] if life.before]
    return (
        Addition(found[0].before, found[0].first, f"{provider} {found[0].first} on PyPI") if found else None
    )


def _row(kind: str, provider: str, module: str, name: str) -> dict[str, str]:
    for row in load("removed-names")[kind].get(provider, ()):
        holder = row.get("module", provider.replace("-", "_"))
        changed = [f"{holder}.{each}." for each in row.get("names", ())] or [f"{holder}."]
        if f"{module}.{name}.".startswith(tuple(changed)):
            return {"source": f"{provider} {row[f'{kind}_in']} on PyPI", **row}
    return {}
