"""Which declared requirements apply to the target, and whether they are met."""

from collections.abc import Mapping, Sequence
from functools import cache

from packaging import requirements
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envscan import knowledge
from envscan.model.facts.distributions import Distribution, Requirement, normalise
from envscan.model.facts.interpreter import Interpreter
from envscan.model.redact.secrets import without_secrets
from envscan.model.versions import numbers
from envscan.system.inputs import Inputs

LONGEST_REQUIREMENT = 4000  # int() refuses more than 4,300 digits


def resolve(
    inputs: Inputs, copies: Sequence[tuple[Distribution, list[str]]], python: Interpreter
) -> tuple[Distribution, ...]:
    """Fill in `requires`, with those of the extras that another installed distribution asks for."""
    active = {copy.name: (copy, declared) for copy, declared in copies if copy.status == "active"}
    queue = [(copy, declared, "") for copy, declared in copies if copy.status != "leftover"]
    asked: set[tuple[str, str]] = set()
    found: dict[tuple[str, str], dict[Requirement, None]] = {}
    for copy, declared, extra in queue:
        applying = found.setdefault((copy.location, copy.metadata), {})
        for line in declared:
            if ("extra" in line.partition(";")[2]) != bool(extra):
                continue
            try:
                wanted = _parse(line)
                if wanted.marker and not wanted.marker.evaluate({**python.markers, "extra": extra}):
                    continue
            except (ValueError, KeyError, RecursionError):
                shown = without_secrets(line)[:100]
                inputs.skip(f"a requirement of {copy.name}", f"{shown!r} is not in the standard form")
                continue
            name = normalise(wanted.name)
            if name != copy.name:
                met = _is_met(wanted.specifier, name, active)
                url = without_secrets(wanted.url, keep_paths=True) if wanted.url else ""
                applying[Requirement(name, str(wanted.specifier), met, url)] = None
            for other in sorted(wanted.extras) if name in active and copy.status == "active" else ():
                if (name, other) not in asked:
                    asked.add((name, other))
                    queue.append((*active[name], other))
    return tuple(
        copy._replace(
            requires=tuple(found.get((copy.location, copy.metadata), ())),
            requires_torch=_unmet_torch(declared, active, python) if _lives_on_torch(copy) else "",
        )
        for copy, declared in copies
    )


def _lives_on_torch(copy: Distribution) -> bool:
    """For others, such as safetensors, torch is one client among several."""
    reaches = knowledge.load("imports")["reaches"]
    return any("torch" in reaches.get(module, ()) for module in copy.main_imports)


def _unmet_torch(
    declared: Sequence[str], active: Mapping[str, tuple[Distribution, list[str]]], python: Interpreter
) -> str:
    """A package for several frameworks states its torch in an extra, which installers seldom get to see."""
    for line in declared if "torch" in active else ():
        if not line.startswith("torch") or not line.endswith(('"torch"', "'torch'")):
            continue
        try:
            wanted = _parse(line)
            applies = wanted.marker and wanted.marker.evaluate({**python.markers, "extra": "torch"})
        except (ValueError, KeyError):
            continue
        floor = ",".join(str(each) for each in wanted.specifier if each.operator in (">", ">="))
        # NVIDIA's containers hold pre-releases, such as 2.6.0a0, that count as their release.
        release = ".".join(map(str, numbers(active["torch"][0].version)))
        if wanted.name == "torch" and applies and not _admits(floor, release):
            return floor
    return ""


def unmet_python(specifier: str, python: Interpreter) -> str:
    return "" if not specifier or _admits(specifier, python.version) else specifier


@cache
def _admits(specifier: str, version: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except ValueError:
        return True  # a legacy form cannot be compared


@cache
def _parse(line: str) -> requirements.Requirement:
    if len(line) > LONGEST_REQUIREMENT:
        raise ValueError("too long")
    return requirements.Requirement(line)


def _is_met(specifier: SpecifierSet, name: str, active: Mapping[str, tuple[Distribution, list[str]]]) -> bool:
    if name not in active:
        return False
    copy = active[name][0]
    versions = [copy.version]
    if copy.conda and copy.installer == "conda":
        versions.append(copy.conda.version)  # conda-forge's torch 2.3.1 calls itself 2.3.1.post100
    return not specifier or any(_admits(str(specifier), version) for version in versions)
