"""Offline plans from facts built by hand."""

from envscan.model.facts.distributions import Requirement
from envscan.model.facts.interpreter import Management
from envscan.model.faults import Fault
from envscan.repair import advise
from tests.support.snapshots import dist, snapshot

PIP = "/env/bin/python -m pip"


def needing(name, version, *requirements, **fields):
    """Requirements are (name, specifier) or (name, specifier, met)."""
    return dist(name, version, requires=tuple(Requirement(*each) for each in requirements), **fields)


def environment(*distributions, **sections):
    sections.setdefault("management", Management(tools={"pip": "/env/bin/pip"}))
    return snapshot(dist("pip", "24.0"), *distributions, **sections)


def error(*steps, **fields):
    return Fault("some-check", "error", "It fails", steps=steps)._replace(**fields)


def fix(state, *steps, **fields):
    [only] = advise(state, [error(*steps, **fields)])
    return only
