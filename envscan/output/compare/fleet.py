"""Many nodes' reports, grouped by what they hold.

Only the first report's traits are kept whole. A group keeps how it differs from those, so memory follows the
number of differences and not the size of the reports.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from envscan.model.errors import ScanError
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import known_secrets, scrubbed
from envscan.model.report import Finding
from envscan.output.compare.changes import Change, breaks_a_job, changes
from envscan.output.compare.reader import Reader
from envscan.output.compare.traits import SECTIONS, Key, Places, Traits, places, that_count

Delta = tuple[tuple[Key, str | None], ...]


class Group(NamedTuple):
    files: tuple[str, ...]
    changes: tuple[Change, ...]  # from the usual group; those that break a job first
    summaries: dict[Key, str]  # of its errors and warnings
    breaks: bool


class Unreadable(NamedTuple):
    file: str
    why: str


class Fleet(NamedTuple):
    usual: Group  # the largest
    traits: Traits  # of the usual group
    odd: tuple[Group, ...]
    unreadable: tuple[Unreadable, ...]
    sample: Snapshot  # one report's, to tell redaction whom to hide

    @property
    def exit_code(self) -> int:
        return 1 if any(group.breaks for group in self.odd) else 2 if self.unreadable else 0


class _Deltas:
    """Describes each report by how it differs from the first."""

    def __init__(self) -> None:
        self.first: dict[str, Traits] = {}
        self._last: dict[str, tuple[Any, Places, Delta]] = {}
        self._shared: dict[Any, Any] = {}

    def of(self, snapshot: Snapshot, findings: dict[Key, Finding]) -> Delta:
        where = places(snapshot)
        delta: Delta = ()
        for name, describe in SECTIONS.items():
            section, last = getattr(snapshot, name), self._last.get(name)
            if last is None or last[0] is not section or last[1] != where:
                last = self._last[name] = section, where, self._against_first(name, describe(section, where))
            delta += last[2]
        return (
            *delta,
            *self._against_first("findings", {key: each.severity for key, each in findings.items()}),
        )

    def _against_first(self, section: str, found: Traits) -> Delta:
        first = self.first.setdefault(section, found)
        keys = sorted({key for key, _ in first.items() ^ found.items()})
        return tuple(
            self._shared.setdefault(entry, entry) for entry in [(key, found.get(key)) for key in keys]
        )


def compare(paths: Sequence[str]) -> Fleet:
    reader, deltas = Reader(SECTIONS), _Deltas()
    members: dict[Delta, tuple[list[str], dict[Key, str]]] = {}
    unreadable, sample = [], None
    files = list(dict.fromkeys(_files(paths)))
    for path, name in zip(files, _short_names(files), strict=True):
        try:
            snapshot, findings = reader.read(path)
        except ScanError as error:
            unreadable.append(Unreadable(name, str(error).replace(path, name, 1)))
            continue
        sample = sample or snapshot
        counted = that_count(findings)
        summaries = {key: finding.summary for key, finding in counted.items()}
        members.setdefault(deltas.of(snapshot, counted), ([], summaries))[0].append(name)
    if sample is None:
        raise ScanError(f"no report could be read: {unreadable[0].why}")

    first = {key: value for section in deltas.first.values() for key, value in section.items()}
    usual = _most_usual(members)
    traits = {key: value for key, value in {**first, **dict(usual)}.items() if value is not None}
    groups: dict[tuple[Change, ...], tuple[list[str], dict[Key, str]]] = {}
    for delta, (names, summaries) in members.items():
        theirs = {key: first.get(key) for key, _ in usual} | dict(delta)
        found = changes({key: traits.get(key) for key in theirs}, theirs)
        found.sort(key=lambda change: not breaks_a_job(change))
        groups.setdefault(tuple(found), ([], summaries))[0].extend(names)
    made = {
        found: Group(tuple(sorted(names, key=_natural)), found, summaries, any(map(breaks_a_job, found)))
        for found, (names, summaries) in groups.items()
    }
    usual_group = made.pop(())
    odd = sorted(made.values(), key=lambda group: (not group.breaks, len(group.files)))
    fleet = Fleet(usual_group, traits, tuple(odd), tuple(unreadable), sample)
    return scrubbed(fleet, known_secrets(sample.variables))


def _most_usual(members: dict[Delta, tuple[list[str], dict[Key, str]]]) -> Delta:
    """The largest group. Of equals, the one with fewest faults, then the one with the commonest traits."""
    holders: dict[tuple[Key, str | None], int] = {}
    for delta, (names, _) in members.items():
        for entry in delta:
            holders[entry] = holders.get(entry, 0) + len(names)
    differing: dict[Key, int] = {}
    for (key, _value), count in holders.items():
        differing[key] = differing.get(key, 0) + count
    total = sum(len(names) for names, _ in members.values())

    def standing(delta: Delta) -> tuple[int, int, int]:
        names, summaries = members[delta]
        return (
            len(names),
            -len(summaries),
            sum(holders[entry] - total + differing[entry[0]] for entry in delta),
        )

    return max(members, key=standing)


def _files(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        try:
            with os.scandir(path) as entries:
                found = [entry.path for entry in entries if _is_report(entry)]
        except OSError as error:
            raise ScanError(f"cannot read {path}: {error.strerror}") from None
        if not found:
            raise ScanError(f"{path} holds no .json reports", "write them with -o 'reports/{host}.json'")
        yield from sorted(found, key=_natural)


def _is_report(entry: "os.DirEntry[str]") -> bool:
    if entry.name.startswith(".") or not entry.name.lower().endswith(".json"):
        return False
    # A pipe would block. A dead link is kept, so that it is listed as unreadable.
    return os.path.isfile(entry.path) or not os.path.exists(entry.path)


def _short_names(files: Sequence[str]) -> list[str]:
    """Without the folders that all have in common."""
    folder = os.path.dirname(files[0])
    while not all(file.startswith(os.path.join(folder, "")) for file in files):
        folder = "" if folder == os.path.dirname(folder) else os.path.dirname(folder)
    return [file.removeprefix(os.path.join(folder, "")) for file in files]


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
