"""Builds against each other and against the machine, and the advisories."""

from envscan.facts.snapshot import Snapshot
from envscan.rules import Results
from envscan.rules.builds import advisories, companions, dgl, hardware, runtimes


def check(snapshot: Snapshot) -> Results:
    for rules in (hardware, dgl, companions, runtimes, advisories):
        yield rules.check(snapshot)
