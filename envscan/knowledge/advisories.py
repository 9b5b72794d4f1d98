"""The advisories of checks/advisories, typed. docs/matrix.md describes their format."""

from collections.abc import Container, Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from envscan.knowledge import load, names_in
from envscan.model.facts.trials import Trial
from envscan.model.faults import Severity


class Case(NamedTuple):
    when: Mapping[str, str]  # distribution, conda package or "python" -> specifier
    install: Mapping[str, str] = {}


class Advisory(NamedTuple):
    id: str
    package: str  # whose code fails
    module: str
    severity: Severity
    summary: str
    source: str
    blame: tuple[str, ...]
    cases: tuple[Case, ...]  # the first that holds counts
    advice: str
    trial: Trial | None
    stops_import: bool
    gpus: int
    platform: str
    enforces: tuple[str, ...]  # requirements of `package` whose versions its import checks


def about(installed: Container[str]) -> Iterator[Advisory]:
    """An id begins with its package's name, so that a scan parses only the files that can apply."""
    for name in names_in("advisories"):
        prefixes = accumulate(name.split("-"), "{}-{}".format)
        if any(prefix in installed for prefix in prefixes) and (found := advisory(name)).package in installed:
            yield found


@cache
def advisory(name: str) -> Advisory:
    entry = load(f"advisories/{name}")
    package = entry["package"]
    module, fails = entry.get("module", package.replace("-", "_")), entry.get("fails", "")
    return Advisory(
        id=name,
        package=package,
        module=module.partition(".")[0],
        severity=entry["severity"],
        summary=entry["summary"],
        source=entry["source"],
        blame=tuple(entry.get("blame", [package])),
        cases=tuple(Case(**case) for case in entry["cases"]),
        advice=entry.get("advice", ""),
        trial=Trial(module, "" if fails == "import" else fails) if fails else None,
        stops_import=fails == "import" and "." not in module,
        gpus=entry.get("gpus", 0),
        platform=entry.get("platform", ""),
        enforces=tuple(entry.get("enforces", ())),
    )
