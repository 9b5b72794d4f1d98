"""Whether a repair did what it set out to do: scan again, and repeat what failed."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from envscan.engine.examine import examine
from envscan.engine.judge import judge
from envscan.model.errors import ScanError
from envscan.model.facts.trials import Trial
from envscan.model.request import Request
from envscan.repair import to_mend
from envscan.repair.live import Repair
from envscan.repair.shells import Shell
from envscan.sources.proofs.trials import run_trials

Tell = Callable[[str], None]


class Proof(NamedTuple):
    status: int  # the exit status
    left: tuple[str, ...]
    holds: bool  # all that is left was there before, and no step was meant for it


def prove(repair: Repair, request: Request, mended: Mapping[str, str], shell: Shell, tell: Tell) -> Proof:
    """The status is that under the user's own variables: the changed ones end with this process."""
    stages, python = repair.plan.stages, repair.snapshot.interpreter
    request = request._replace(python=python.executable if python else None, confirm=True)
    if stages:
        tell("envscan: scanning again, and repeating what failed")
    now = _proof(repair, request, tell)
    settings = [shell.command(each) for stage in stages if stage.kind == "variable" for each in stage.actions]
    overlays = [each.arguments[0] for stage in stages if stage.kind == "overlay" for each in stage.undo]
    if not now.left or not (settings or overlays):
        return now
    then = _proof(
        repair, request._replace(variables=mended, python=next(iter(overlays), request.python)), tell
    )
    how = "more is wrong even then" if then.left else "it then works"
    advice = f"only your own shell can do this, and {how}: {'; '.join(settings) or f'activate {overlays[0]}'}"
    return Proof(now.status, (advice, *then.left), then.holds)


def _proof(repair: Repair, request: Request, tell: Tell) -> Proof:
    try:
        snapshot = examine(request).snapshot if repair.plan.stages else repair.snapshot
    except ScanError as error:
        return Proof(1, (f"it can no longer be scanned: {error}",), False)
    judgement = judge(snapshot)
    mended = {position for stage in repair.plan.stages for position in stage.faults}
    attempted = {(repair.faults[at].id, *repair.faults[at].packages[:1]) for at in mended}
    known = {(fault.id, *fault.packages[:1]) for fault in repair.faults if fault.severity == "error"}
    left, holds = [], True
    for fault in to_mend(judgement.faults):
        key = (fault.id, *fault.packages[:1])
        if request.job.fail_on == "warning" or fault.severity == "error" or key in attempted:
            left.append(f"{fault.id}: {fault.summary}")
            holds &= key not in attempted and (
                fault.severity != "error" or key in known or fault.owner == "node"
            )
    deadline = time.monotonic() + request.timeout
    for result in (
        run_trials(snapshot, _operations(repair), request.variables, deadline) if holds and mended else ()
    ):
        what = result.trial.operation or f"import {result.trial.module}"
        if result.outcome == "passed":
            tell(f"envscan: {what} works")
        else:
            left.append(f"{what}: {result.outcome}: {result.error}")
            holds = False
    of_node = any(fault.owner == "node" and fault.severity == "error" for fault in to_mend(judgement.faults))
    unjudged = [f"not checked: {each.what}: {each.why}" for each in judgement.unchecked if each.needed]
    return Proof(
        3 if of_node else 1 if left else 2 if unjudged else 0, (*left, *unjudged), holds and not unjudged
    )


def _operations(repair: Repair) -> list[Trial]:
    """Each fault's own trial, or else the import of what it concerns, unless that is removed."""
    mended = {position for stage in repair.plan.stages for position in stage.faults}
    importable = repair.snapshot.providers()
    removed = {change.name for change in repair.plan.changes if change.kind == "remove"}
    trials = []
    for fault in (repair.faults[position] for position in sorted(mended)):
        modules = [
            name for name in fault.modules if name in importable and importable[name].name not in removed
        ]
        trials += [fault.trial] if fault.trial else [Trial(name) for name in modules[:1]]
    return list(dict.fromkeys(trials))
