"""Thousands of nearly equal reports, read without parsing what they have in common.

A section whose text was met recently is recognised by comparing that text, and yields the same object.
Anything but a well-formed JSON report is left to `envscan.sources.saved`, which also words the errors.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from typing import Any

from envscan.model import codec
from envscan.model.errors import ScanError
from envscan.model.facts.snapshot import Snapshot
from envscan.model.report import SCHEMA_VERSION, Finding
from envscan.sources import saved

REMEMBERED = 16  # texts for each section
_FIRST_KEY = re.compile(r'\s*\{\s*"(\w+)"\s*:\s*')
_NEXT_KEY = re.compile(r'\s*(?:,\s*"(\w+)"\s*:\s*|\})')
_FINDINGS: Any = tuple[Finding, ...]

# Given a member's name and where its value starts, gives the value and where it ends.
Member = Callable[[str, int], tuple[Any, int]]


class Reader:
    def __init__(self, sections: Collection[str]) -> None:
        """Of a snapshot, only `sections` are sure to be filled in."""
        self._kinds = {name: Snapshot.__annotations__[name] for name in sections} | {"findings": _FINDINGS}
        self._recent: dict[str, deque[tuple[str, Any]]] = defaultdict(lambda: deque(maxlen=REMEMBERED))
        self._parser = json.JSONDecoder()

    def read(self, path: str) -> tuple[Snapshot, tuple[Finding, ...]]:
        text = saved.read_text(path)
        try:
            return self._read_well_formed(text)
        except (ValueError, KeyError, RecursionError):
            document = saved.document_in(text, path)
        snapshot = saved.snapshot_in(document, path)
        try:
            return snapshot, codec.decode(_FINDINGS, document.get("findings", []))
        except codec.DecodeError as error:
            raise ScanError(f"{path} is damaged at {error.inside('findings')}") from None

    def _read_well_formed(self, text: str) -> tuple[Snapshot, tuple[Finding, ...]]:
        def section(name: str, start: int) -> tuple[Any, int]:
            return self._value(name, text, start)

        def member(name: str, start: int) -> tuple[Any, int]:
            if name == "snapshot":
                return _members(text, start, section)
            return section(name, start) if name == "findings" else self._parser.raw_decode(text, start)

        report, end = _members(text, 0, member)
        sections = report["snapshot"]
        if report["schema_version"] != SCHEMA_VERSION or "machine" not in sections or text[end:].strip():
            raise ValueError
        wanted = {
            name: sections[name] for name in Snapshot._fields if name in self._kinds and name in sections
        }
        return Snapshot(**wanted), report["findings"]

    def _value(self, name: str, text: str, start: int) -> tuple[Any, int]:
        if name not in self._kinds and name not in Snapshot._fields:
            return self._parser.raw_decode(text, start)
        recent = self._recent[name]
        for position, (known, value) in enumerate(recent):
            if text.startswith(known, start):
                del recent[position]
                recent.appendleft((known, value))
                return value, start + len(known)
        data, end = self._parser.raw_decode(text, start)
        value = codec.decode(self._kinds[name], data) if name in self._kinds else None
        recent.appendleft((text[start:end], value))
        return value, end


def _members(text: str, start: int, member: Member) -> tuple[dict[str, Any], int]:
    members = {}
    key = _FIRST_KEY.match(text, start)
    while key and key[1]:
        members[key[1]], end = member(key[1], key.end())
        key = _NEXT_KEY.match(text, end)
    if key is None:
        raise ValueError
    return members, key.end()
