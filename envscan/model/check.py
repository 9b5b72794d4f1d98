"""A check: a pure function of a snapshot, declared with what it needs and what it can report."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from envscan.model.facts import Unchecked
from envscan.model.facts.snapshot import Section, Snapshot
from envscan.model.faults import Fault

Rule = Callable[[Snapshot], Iterable[Fault | Unchecked]]


class Check(NamedTuple):
    rule: Rule
    ids: Mapping[str, str]  # for `envscan checks`: a title, then the description, then perhaps "source: URL"
    needs: tuple[Section, ...]  # it is not run, and is unchecked, where one of them was not collected

    def __call__(self, snapshot: Snapshot) -> Iterable[Fault | Unchecked]:
        return self.rule(snapshot)


def declare(ids: Mapping[str, str], needs: tuple[Section, ...]) -> Callable[[Rule], Check]:
    return lambda rule: Check(rule, ids, needs)
