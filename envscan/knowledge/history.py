"""checks/history: which releases of a package have a name, a class's member, or a keyword.

The files are large: they stay out of the cached tables, and one is parsed only if it holds the word.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from envscan import knowledge
from envscan.model.versions import numbers, series

Section = Literal["names", "members", "keywords"]
_COUNTS_IN_MAJORS = 15  # from here on, a first number is a year or a routine release


class Life(NamedTuple):
    """An unbroken run of releases that have something. Most often, one release of each series was read."""

    package: str
    first: str
    last: str
    before: str = ""  # the release before the first, which lacks it; "" if none was read
    after: str = ""

    @property
    def ceiling(self) -> str:
        """The version below which it is known to be there; "" if the newest release has it."""
        if not self.after:
            return ""
        last, after = (*numbers(self.last), 0), numbers(self.after)
        at = next(at for at, pair in enumerate(zip(last, after, strict=False)) if pair[0] != pair[1])
        return ".".join(map(str, (*last[:at], last[at] + 1)))

    @property
    def specifier(self) -> str:
        """Where it is still there, the range stops at the next major release, which drops other things."""
        if not self.after and numbers(self.first)[0] >= _COUNTS_IN_MAJORS:
            return f">={self.first}"
        floor = f">={self.first}," if self.before else ""
        return f"{floor}<{self.ceiling or numbers(self.first)[0] + 1}"

    @property
    def earlier(self) -> "Life":
        """The releases that came before it."""
        return Life(self.package, "", self.before, after=self.first)

    def covers(self, version: str) -> bool:
        is_late_enough = not self.before or numbers(version) >= numbers(self.first)
        return is_late_enough and (not self.after or numbers(version) < numbers(self.ceiling))


def packages() -> tuple[str, ...]:
    return knowledge.names_in("history")


@cache
def of_name(package: str, dotted: str) -> list[Life]:
    """Oldest first; none if it is there whenever its module is, or never."""
    holder, _, name = dotted.rpartition(".")
    return _lives(package, "names", [holder], name) if holder else []


def of_member(package: str, cls: str, name: str) -> list[Life]:
    return _lives(package, "members", _lineage(package, cls, name), name)


def of_keyword(package: str, function: str, keyword: str) -> list[Life]:
    """`function` is a function, a class, or CLASS.METHOD."""
    cls, dot, method = function.partition(".")
    holders = [each + dot + method for each in _lineage(package, cls, keyword)]
    return _lives(package, "keywords", holders, keyword)


@cache
def holders(package: str, section: Section, name: str) -> dict[str, list[Life]]:
    """All that have, or had, something of that name for a time."""
    rows = _table(package, name).get(section, {})
    found = {holder: _lives(package, section, [holder], name) for holder in rows if name in rows[holder]}
    return {holder: lives for holder, lives in found.items() if lives}


def gains(package: str, method: str) -> dict[str, list[Life]]:
    """By class, the lives of the keywords that its method of that name has gained and kept."""
    rows = _parsed(package).get("keywords", {}) if f".{method}'" in _text(package) else {}
    found = {}
    for holder in (each for each in rows if each.endswith(f".{method}")):
        keywords = (word for group in rows[holder].split(";") for word in group.split()[1:])
        lives = (life for each in keywords for life in _lives(package, "keywords", [holder], each))
        found[holder.partition(".")[0]] = [life for life in lives if life.before and not life.after]
    return found


def respelled(package: str, name: str) -> str:
    """A name that the package has had, and that differs from this one only in case."""
    spellings = re.findall(rf"(?<= ){re.escape(name)}(?=[ ;'])", _text(package), re.I)
    return "" if name in spellings else next(iter(spellings), "")


def is_last(package: str, version: str) -> bool:
    """Whether no later release is known, of a package whose releases were read."""
    read = re.search(r"(?m)^releases = '.* (\S+)'", _text(package))
    return bool(read and numbers(version) == numbers(read[1]))


def predates(package: str, version: str) -> bool:
    """Whether it is of an earlier series than any release that was read."""
    read = re.search(r"(?m)^releases = '(\S+)", _text(package))
    return bool(read and version and numbers(version)[:2] < numbers(read[1])[:2])


def is_module(package: str, dotted: str) -> bool:
    """As far as the table shows: it has only the modules whose names have changed."""
    return "." in dotted and f"\n'{dotted}' = " in _text(package).partition("[names]")[2]


def is_base(package: str, cls: str) -> bool:
    return any(cls in bases.split() for bases in _parsed(package).get("bases", {}).values())


def had_class(package: str, cls: str) -> bool:
    """As far as the table shows: it has only the classes that have a base, or have changed."""
    return f"\n'{cls}' = " in _text(package)


def lineage(package: str, cls: str) -> list[str]:
    """The class and its bases, in any release."""
    return _lineage(package, cls, "") or [cls]


def nearest(lives: Sequence[Life], version: str) -> Life:
    """The next one after that version; else the latest."""
    later = (each for each in lives if version and numbers(each.first) > numbers(version))
    return next(later, lives[-1])


def has_wheel(life: Life, python: str) -> bool:
    """False where a compiled package's first wheel for that Python came too late."""
    oldest = _parsed(life.package).get("wheels", {}).get(series(python))
    return not (oldest and life.after) or numbers(oldest) < numbers(life.ceiling)


def _lineage(package: str, cls: str, word: str) -> list[str]:
    if f"\n'{cls}" not in _text(package):  # no row is its own, so nothing need be parsed
        return []
    bases, found = _table(package, word).get("bases", {}), [cls]
    for each in found:
        found += [base for base in bases.get(each, "").split() if base not in found]
    return found


def _lives(package: str, section: Section, holders: Sequence[str], name: str) -> list[Life]:
    table = _table(package, name) if holders else {}
    rows = (table.get(section, {}).get(holder, "") for holder in holders)
    groups = (group.split() for row in rows for group in row.split(";"))
    spans = [span for words in groups if name in words[1:] for span in words[0].split(",")]
    return list(runs(package, table["releases"].split(), spans)) if spans else []


def runs(package: str, releases: list[str], spans: list[str]) -> Iterator[Life]:
    places = {label: at for at, each in enumerate(releases) for label in (series(each), each)}
    marks = ["-"] * len(releases)
    for start, _, end in (span.partition("-") for span in spans):
        for at in range(places.get(start, 0), places.get(end, len(releases) - 1) + 1):
            marks[at] = "+"
    padded = ["", *releases, ""]
    for run in re.finditer(r"\++", "".join(marks)) if "-" in marks else ():
        first, past = run.span()
        yield Life(package, releases[first], releases[past - 1], padded[first], padded[past + 1])


def _table(package: str, word: str) -> Mapping[str, Any]:
    return _parsed(package) if f" {word}" in _text(package) else {}


def path_of(package: str) -> str:
    """For a proof to search: empty if it has no history, or one that only serves advice."""
    return "" if package in knowledge.load("history")["for_advice"] else _path(package)


def _path(package: str) -> str:
    if package not in packages():
        return ""
    *others, last = (os.path.join(root, "history", f"{package}.toml") for root in knowledge.roots())
    return next(filter(os.path.isfile, others), last)


@cache
def _text(package: str) -> str:
    if not _path(package):
        return ""
    with open(_path(package), encoding="utf-8") as file:
        return file.read()


@cache
def _parsed(package: str) -> dict[str, Any]:
    return knowledge.parse_toml(_text(package))
