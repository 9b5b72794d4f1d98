"""One cause, one finding."""

from collections.abc import Sequence

from envscan.model.facts.imports import Imports
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import GRAVITY, Depth, Fault
from envscan.model.wording import listed

_OTHER_VIEWS_SHOWN = 6


def merge(faults: Sequence[Fault], snapshot: Snapshot) -> list[Fault]:
    groups: list[list[Fault]] = []
    errors: list[list[Fault]] = []
    by_cause: dict[tuple[str, bool], list[Fault]] = {}
    for fault in sorted(faults, key=lambda fault: (GRAVITY[fault.severity], -fault.depth)):
        key = (fault.cause, fault.severity == "info")
        group = by_cause.get(key) or next((each for each in errors if _is_view_of(fault, each[0])), None)
        if group is None:
            group = []
            groups.append(group)
            if fault.severity == "error":
                errors.append(group)
        if fault.cause and (not group or fault.severity == "error"):
            by_cause.setdefault(key, group)
        group.append(fault)
    return [_with_bystanders(_combine(part), snapshot.imports) for group in groups for part in _parts(group)]


def _parts(group: list[Fault]) -> list[list[Fault]]:
    """A waiver for one package leaves the same fault in another standing."""
    standing = {fault.id for fault in group if not fault.waived}
    waived = [fault for fault in group if fault.waived and fault.id in standing]
    return [part for part in ([fault for fault in group if fault not in waived], waived) if part]


def _is_view_of(fault: Fault, error: Fault) -> bool:
    if fault.owner != error.owner or not fault.packages:
        return False
    if fault.depth == Depth.DECLARED:
        return set(fault.packages) <= set(error.packages)
    if set(fault.modules).isdisjoint(error.modules):
        return False
    same_culprit = fault.packages[:1] == error.packages[:1]
    if fault.depth == error.depth or Depth.SYMPTOM not in (fault.depth, error.depth):
        return False  # two explanations are two causes, unless the rules or a trial tie them
    if fault.severity == "error":
        return same_culprit or set(fault.packages) == set(error.packages)
    # Damaged or overwritten files explain a symptom in the same package.
    return same_culprit and fault.depth == Depth.ROOT and fault.stops_import


def _combine(group: list[Fault]) -> Fault:
    if len(group) == 1:
        return group[0]
    gravest = group[0]
    candidates = [fault for fault in group if fault.severity == gravest.severity or fault.depth == Depth.ROOT]
    leader = max(candidates, key=lambda fault: fault.depth)
    others = [fault for fault in group if fault is not leader]
    twins = [fault for fault in group if fault.id == leader.id and fault.severity == leader.severity]
    views = list(
        dict.fromkeys(f"also: {fault.summary}" for fault in others if fault.summary != leader.summary)
    )
    if len(views) > _OTHER_VIEWS_SHOWN:
        views[_OTHER_VIEWS_SHOWN - 1 :] = [f"and {len(views) - _OTHER_VIEWS_SHOWN + 1} more like these"]
    proof = next((fault for fault in (leader, *others) if fault.confirmation == "reproduced"), leader)
    proven = proof.evidence[-1:] if proof.confirmation == "reproduced" else ()
    evidence = [line for line in leader.evidence if line not in proven]
    steps = [step for fault in (leader, *twins) for step in fault.steps]
    return leader._replace(
        severity=gravest.severity,
        packages=tuple(dict.fromkeys(name for fault in (leader, *twins) for name in fault.packages)),
        evidence=(*evidence, *views, *proven),
        steps=tuple(dict.fromkeys(steps)) or next((fault.steps for fault in others if fault.steps), ()),
        modules=tuple(dict.fromkeys(name for fault in (leader, *twins) for name in fault.modules)),
        stops_import=gravest.stops_import,
        trial=proof.trial or gravest.trial,
        confirmation=proof.confirmation,
    )


def _with_bystanders(fault: Fault, imports: Imports) -> Fault:
    if fault.severity != "error" or not fault.stops_import:
        return fault
    reached = imports.leading_to(fault.modules)
    bystanders = sorted(name for name in reached.difference(fault.modules) if not name.startswith("_"))
    if not bystanders:
        return fault
    return fault._replace(
        evidence=(*fault.evidence, f"imported by, and so failing too: {listed(bystanders, 40)}")
    )
