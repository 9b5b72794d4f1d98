"""Predicted import failures as faults: how grave, how sure, and one for each pair of packages."""

from collections.abc import Iterator, Sequence
from typing import Literal

from envscan.model.facts.imports import CHANGES_IMPORTS, ON_A_CONDITION, BrokenImport, raised_by
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault, Severity
from envscan.model.wording import listed
from envscan.rules.imports.causes import explain
from envscan.rules.imports.project import is_from

_CHAIN_SHOWN = 6


def check(snapshot: Snapshot) -> Iterator[Fault]:
    installed = snapshot.installed()
    groups: dict[tuple[object, ...], list[tuple[BrokenImport, Fault]]] = {}
    # A whole proof has asked the real modules for each attribute that the job reads, where it reads it.
    is_proved = snapshot.job.has_scope and snapshot.proofs.state == "ran" and not snapshot.proofs.unproved
    for broken in snapshot.imports.broken:
        if (
            is_proved
            and broken.failure == "attribute"
            and not broken.importer
            and broken.provider in installed
        ):
            continue
        known = _by_the_tables(broken, snapshot) if snapshot.preview and broken.doubt else ""
        if known == "there":
            continue
        is_patched = broken.name and broken.doubt.endswith(CHANGES_IMPORTS)
        if known == "gone" and broken.doubt != ON_A_CONDITION and not is_patched:
            broken = broken._replace(doubt="")
        if not any(is_from(broken.module, editable) for editable in snapshot.imports.dead_editables):
            fault = _weighed(explain(broken, installed, snapshot), broken, snapshot)
            key = (
                fault.id,
                fault.cause,
                fault.severity,
                fault.if_reproduced,
                broken.need == "installed",
                broken.guards,
                fault.raises if broken.guards else (),
            )
            groups.setdefault(key, []).append((broken, fault))
    for group in groups.values():
        yield _combined(group)


def _weighed(fault: Fault, broken: BrokenImport, snapshot: Snapshot) -> Fault:
    severity: Severity = "warning" if broken.need == "possible" else "error"
    modules = tuple(dict.fromkeys(name.partition(".")[0] for name in broken.stops))
    if broken.need != "installed" and not set(modules).intersection(snapshot.imports.in_scope or ()):
        # The job itself runs into it. Lost files are one finding with the check of that package's files.
        modules = (broken.top,) if broken.recorded and broken.top in (snapshot.imports.in_scope or ()) else ()
    fault = fault._replace(severity=severity, modules=modules, stops_import=bool(modules), trial=broken.trial)
    fault = fault._replace(guards=broken.guards, raises=raised_by(broken.failure, broken.name))
    if broken.incidental:
        note = f"no other package's import comes to this part of {broken.importer}"
        return fault._replace(severity="info", trial=None, steps=(), evidence=(*fault.evidence, note))
    if not broken.doubt:
        return fault
    if broken.failure == "syntax":
        return fault._replace(
            severity="info", if_reproduced=severity, signs=("SyntaxError", "IndentationError", "TabError")
        )
    if snapshot.preview:  # nothing can be tried
        return fault._replace(
            severity="warning", trial=None, evidence=(*fault.evidence, f"not certain: {broken.doubt}")
        )
    if broken.changed_by_job or (broken.need == "required" and not broken.importer and not broken.found):
        # Reading is all there is to go by, and the user can tell at a glance.
        trial = None if broken.changed_by_job else broken.trial
        evidence = (*fault.evidence, f"not certain: {broken.doubt}")
        return fault._replace(severity="warning", if_reproduced=severity, trial=trial, evidence=evidence)
    signs = (broken.name, "'" + broken.top, broken.site.rpartition(":")[0])
    return fault._replace(severity="info", if_reproduced=severity, signs=tuple(filter(None, signs)))


def _by_the_tables(broken: BrokenImport, snapshot: Snapshot) -> Literal["there", "gone", ""]:
    """What is known of that name in that release, where reading is in doubt."""
    from envscan.knowledge.removed import lives

    holder = snapshot.installed().get(broken.provider)
    if holder is None or not (known := lives(broken.provider, broken.module, broken.name)):
        return ""
    return "there" if any(life.covers(holder.version) for life in known) else "gone"


def _combined(group: Sequence[tuple[BrokenImport, Fault]]) -> Fault:
    (first, fault), others = group[0], [broken for broken, _ in group[1:]]
    evidence = [f"asked for in {first.site}"] if first.site and first.site != first.found else []
    if len(first.chain) > 1:
        evidence.append(f"reached by: {_route(first.chain)}")
    evidence += fault.evidence
    if others:
        evidence.append(f"likewise: {listed([broken.wanted for broken in others], 12)}")
    stops = dict.fromkeys(name for broken, _ in group for name in broken.stops)
    if len(stops) > 1:
        evidence.append(f"imports that it stops: {listed(list(stops), 40)}")
    faults = [each for _, each in group]
    return fault._replace(
        packages=tuple(dict.fromkeys(name for each in faults for name in each.packages)),
        evidence=tuple(evidence),
        signs=tuple(sign for each in faults for sign in each.signs),
        steps=tuple(dict.fromkeys(step for each in faults for step in each.steps)),
        modules=tuple(
            dict.fromkeys(name for each in faults for name in each.modules) if fault.modules else ()
        ),
        cause=fault.cause if fault.severity != "info" or fault.trial else "",
    )


def _route(chain: Sequence[str]) -> str:
    if len(chain) > _CHAIN_SHOWN:
        chain = [*chain[:2], "...", *chain[3 - _CHAIN_SHOWN :]]
    return " -> ".join(chain)
