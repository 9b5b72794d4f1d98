"""Scan the environment as if the planned releases were installed. They are only read, never imported."""

import os
from collections.abc import Mapping, Sequence

from envscan.knowledge import removed
from envscan.model import ranges
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault, Install, MatchTorch, RestoreName
from envscan.model.request import Request, Scanner
from envscan.model.versions import numbers, series
from envscan.repair.draft import DEFAULT_SOURCE, Draft
from envscan.repair.family import PARTNERS
from envscan.repair.index import Index

MOST_ROUNDS = 5


def errors(scanner: Scanner, request: Request, before: Snapshot, folders: Mapping[str, str]) -> list[Fault]:
    """`folders` holds one release each, by name."""
    assert before.interpreter
    entries = [*folders.values(), *filter(None, [request.variables.get("PYTHONPATH")])]
    staged = request._replace(
        variables={**request.variables, "PYTHONPATH": os.pathsep.join(entries)},
        python=before.interpreter.executable,
        job=request.job._replace(deep=False),
        confirm=False,
    )
    snapshot = _as_installed(scanner.examine(staged).snapshot, before, folders)
    return [
        fault._replace(severity="error", summary=fault.summary.removeprefix("Unconfirmed: "))
        for fault in scanner.judge(snapshot).faults
        if not fault.waived and (fault.severity == "error" or _table_confirms(fault, snapshot))
    ]


def _table_confirms(fault: Fault, snapshot: Snapshot) -> bool:
    """A module with a `__getattr__` leaves a doubt that a trial would settle, and a rehearsal has none."""
    installed = snapshot.installed()
    return fault.if_reproduced == "error" and any(
        isinstance(step, RestoreName)
        and (row := removed.removal(step.provider, step.module, step.name))
        and step.provider in installed
        and ranges.admits(f">={row.removed_in}", installed[step.provider].version)
        for step in (fault.steps if fault.trial else ())
    )


def _as_installed(snapshot: Snapshot, before: Snapshot, folders: Mapping[str, str]) -> Snapshot:
    """PYTHONPATH is only the rehearsal's means, and the copies that it hides will be gone."""
    assert snapshot.interpreter
    staged = set(folders.values())
    copies = [
        copy._replace(origin="environment") if copy.location in staged else copy
        for copy in snapshot.packages.distributions
        if copy.name not in folders or copy.location in staged
    ]
    path = [
        each._replace(origin="environment") if each.path in staged else each
        for each in snapshot.interpreter.path
    ]
    return snapshot._replace(
        variables=before.variables,
        interpreter=snapshot.interpreter._replace(path=tuple(path)),
        packages=snapshot.packages._replace(distributions=tuple(copies)),
    )


def _staged(draft: Draft) -> dict[str, str]:
    """Libraries that are found by their place beside torch cannot be staged elsewhere."""
    return {
        change.name: change.version
        for change in draft.changes.values()
        if change.version
        and change.source == DEFAULT_SOURCE
        and not change.name.startswith(("nvidia-", "cuda-"))
    }


def remaining(draft: Draft, index: Index, faults: Sequence[Fault]) -> list[Fault]:
    """The errors that blame a planned release, and that no other kind of step is going to mend."""
    staged = _staged(draft)
    if not staged or draft.moves("torch"):
        return []
    unstaged = {change.name for change in (*draft.changes.values(), *draft.removals)} - set(staged)
    old = {(fault.id, fault.packages) for fault in faults}
    return [
        error
        for error in index.faults_with(staged)
        if not set(error.packages).isdisjoint(staged) and unstaged.isdisjoint(error.packages)
        if (error.id, error.packages) not in old or _has_steps_on_packages(error)
    ]


def _has_steps_on_packages(fault: Fault) -> bool:
    return any(isinstance(step, (Install, MatchTorch, RestoreName)) for step in fault.steps)


def learn(
    draft: Draft, found: Sequence[Fault], faults: Sequence[Fault], rejected: dict[str, str]
) -> list[Fault]:
    """Return the errors that a further change mends; for the others, add the release to `rejected`."""
    staged, known = _staged(draft), {step for fault in faults for step in fault.steps}
    more = []
    for error in found:
        if error.steps and all(step not in known and _is_further(step, staged) for step in error.steps):
            more.append(error)
            continue
        name = next(name for name in error.packages if name in staged)
        version = staged[name]
        # A whole series at a time, or the rounds would run out among patch releases.
        refused = f"!={series(version)}.*" if any(numbers(version)[:2]) else f"!={version}"
        if not ranges.overlap(draft.changes[name].specifier, refused):
            refused = f"!={version}"
        rejected[name] = ranges.join(rejected.get(name, ""), refused)
    return more


def _is_further(step: object, staged: Mapping[str, str]) -> bool:
    if isinstance(step, RestoreName):
        return step.provider not in ("torch", *PARTNERS, *staged)
    return isinstance(step, Install) and step.name != "torch"
