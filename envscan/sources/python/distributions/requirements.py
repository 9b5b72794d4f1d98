"""Which declared requirements apply to the target, and whether they are met."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from packaging import requirements

from envscan import knowledge
from envscan.model.facts.distributions import Distribution, Requirement, normalise
from envscan.model.facts.interpreter import Interpreter
from envscan.model.redact.secrets import without_secrets
from envscan.model.versions import admits, parse, release
from envscan.system.inputs import Inputs

LONGEST_REQUIREMENT = 4000  # int() refuses more than 4,300 digits
_MALFORMED = (ValueError, KeyError, RecursionError)
_parse = cache(requirements.Requirement)


def resolve(
    inputs: Inputs, copies: Sequence[tuple[Distribution, list[str]]], python: Interpreter
) -> tuple[Distribution, ...]:
    """Fill in `requires`, with those of the extras that another installed distribution asks for."""
    active = {copy.name: (copy, declared) for copy, declared in copies if copy.status == "active"}
    queue = [(copy, declared, "") for copy, declared in copies if copy.status != "leftover"]
    askers: dict[tuple[str, str], set[str]] = {}  # by package and extra
    found: dict[tuple[str, str], dict[Requirement, set[str]]] = {}  # each with its extras
    for copy, declared, extra in queue:
        applying = found.setdefault((copy.location, copy.metadata), {})
        for line in declared:
            if ("extra" in line.partition(";")[2]) != bool(extra):
                continue
            try:
                if (wanted := _applying(line, extra, python)) is None:
                    continue
            except _MALFORMED:
                shown = without_secrets(line)[:100]
                why = f"{shown!r} is not in the standard form"
                inputs.skip(f"a requirement of {copy.name}", why, packages=(copy.name,))
                continue
            name = normalise(wanted.name)
            if name != copy.name:
                met = name in active and _is_met(str(wanted.specifier), active[name][0])
                url = without_secrets(wanted.url, keep_paths=True) if wanted.url else ""
                applying.setdefault(Requirement(name, str(wanted.specifier), met, url), set()).add(extra)
            for other in sorted(wanted.extras) if name in active and copy.status == "active" else ():
                if (name, other) not in askers:
                    queue.append((*active[name], other))
                askers.setdefault((name, other), set()).add(copy.name)

    def requires(copy: Distribution) -> Iterator[Requirement]:
        for each, extras in found.get((copy.location, copy.metadata), {}).items():
            names = () if "" in extras else {name for extra in extras for name in askers[copy.name, extra]}
            yield each._replace(asked_by=tuple(sorted(names)))

    torch = active["torch"][0].version if "torch" in active else ""
    return tuple(
        copy._replace(
            requires=tuple(requires(copy)),
            requires_torch=_unmet_torch(copy, declared, torch, python) if torch else "",
        )
        for copy, declared in copies
    )


def _unmet_torch(copy: Distribution, declared: Sequence[str], torch: str, python: Interpreter) -> str:
    """A package for several frameworks states its torch in an extra, which installers seldom get to see."""
    reaches = knowledge.load("imports")["reaches"]
    if not any("torch" in reaches.get(module, ()) for module in copy.main_imports):
        return ""  # for others, such as safetensors, torch is one client among several
    for line in declared:
        if line.startswith("torch") and line.endswith(('"torch"', "'torch'")):
            with suppress(*_MALFORMED):
                if (wanted := _applying(line, "torch", python)) and wanted.name == "torch":
                    floor = ",".join(str(each) for each in wanted.specifier if each.operator in (">", ">="))
                    # NVIDIA's containers hold pre-releases, such as 2.6.0a0, that count as their release.
                    if not _may_meet(floor, release(torch)):
                        return floor
    return ""


def unmet_python(specifier: str, python: Interpreter) -> str:
    return "" if _may_meet(specifier, python.version) else specifier


def _may_meet(specifier: str, version: str) -> bool:
    return admits(specifier, version) or parse(version) is None  # a legacy form cannot be compared


def _applying(line: str, extra: str, python: Interpreter) -> requirements.Requirement | None:
    if len(line) > LONGEST_REQUIREMENT:
        raise ValueError("too long")
    wanted = _parse(line)
    return wanted if not wanted.marker or wanted.marker.evaluate({**python.markers, "extra": extra}) else None


def _is_met(specifier: str, copy: Distribution) -> bool:
    # conda-forge's torch 2.3.1 calls itself 2.3.1.post100.
    return _may_meet(specifier, copy.version) or _may_meet(specifier, (copy.by_conda or copy).version)
