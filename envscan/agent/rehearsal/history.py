"""A file of checks/history, by its words: they are enough here, and not every Python can parse it."""

import re
from functools import lru_cache

from envscan.agent.rehearsal.members import text_of

_ENDED = re.compile(r"-[\d.]+ ([\w ]+)")  # the names after a run of releases that has a last one


def _section(path: str, title: str) -> str:
    return text_of(path).partition("\n[%s]\n" % title)[2].partition("\n[")[0]


@lru_cache(None)
def changing_members(path: str) -> "frozenset[str]":
    return frozenset(re.findall(r" (\w+)", _section(path, "members")))


@lru_cache(None)
def dropped_members(path: str) -> "frozenset[str]":
    """By some class, at some time."""
    return frozenset(" ".join(_ENDED.findall(_section(path, "members"))).split())


def classes_that_dropped(path: str, member: str) -> "set[str]":
    rows = re.findall(r"'(\w+)' = '(.* %s\b.*)" % member, _section(path, "members"))
    return {kind for kind, row in rows if member in " ".join(_ENDED.findall(row)).split()}


def classes_that_changed(path: str, member: str) -> "set[str]":
    """Those that have it in only some releases."""
    return set(re.findall(r"'(\w+)' = '.* %s\b" % member, _section(path, "members")))


@lru_cache(None)
def dropped_keywords(path: str) -> "dict[str, set[str]]":
    """By the last word of the function's name."""
    found: "dict[str, set[str]]" = {}
    for function, row in re.findall(r"(\w+)' = '(.*-\d.*)", _section(path, "keywords")):
        found.setdefault(function, set()).update(" ".join(_ENDED.findall(row)).split())
    return found
