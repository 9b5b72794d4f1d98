"""From faults to one plan that mends them: solver -> schedule -> shells.

`advise` plans from a snapshot alone. `live` adds the disk and the user's index, for `envscan fix`.
"""

from collections.abc import Sequence

from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault, Reinstall
from envscan.model.report import Fix
from envscan.repair import shells, surroundings, wording
from envscan.repair.disk import Disk
from envscan.repair.draft import Draft
from envscan.repair.plan import Plan
from envscan.repair.schedule import schedule
from envscan.repair.solver import solve


def advise(snapshot: Snapshot, faults: Sequence[Fault]) -> list[Fix]:
    """The fix to show beside each fault. Offline and pure, so a saved report can be advised anywhere."""
    platform = snapshot.interpreter.platform if snapshot.interpreter else "linux"
    shell = shells.for_platform(platform)
    planned = to_mend(faults)
    whole = plan_offline(snapshot, planned)
    return [
        _fix(whole, planned.index(fault), fault, shell)
        if fault in planned
        else _fix(plan_offline(snapshot, [fault]) if fault.steps else Plan(snapshot), 0, fault, shell)
        for fault in faults
    ]


def is_edit(fault: Fault) -> bool:
    return any(isinstance(step, Reinstall) and step.if_failing for step in fault.steps)


def to_mend(faults: Sequence[Fault]) -> list[Fault]:
    live = [fault for fault in faults if not fault.waived and fault.severity != "info"]
    failing = {name for fault in live if fault.severity == "error" for name in fault.packages[:1]}
    return [
        fault
        for fault in live
        # An absent requirement that nothing was seen to import may have a stand-in, which it would overwrite.
        if (fault.id, fault.severity) != ("requirement-missing", "warning")
        # An edit that breaks nothing may be what makes the package work.
        and not (is_edit(fault) and failing.isdisjoint(fault.packages))
    ]


def plan_offline(snapshot: Snapshot, faults: Sequence[Fault]) -> Plan:
    draft = Draft(snapshot, Disk())
    solve(draft, faults)
    plan = schedule(draft, faults, snapshot.variables)
    return plan._replace(stages=(*surroundings.copies_of_edits(draft, plan.changes), *plan.stages))


def _fix(plan: Plan, position: int, fault: Fault, shell: shells.Shell) -> Fix:
    stages = [stage for stage in plan.stages if position in stage.faults and not stage.routine]
    bounds = [change for change in plan.changes if position in change.faults and change.why]
    notes = [
        *(remark.text for remark in plan.left if position in remark.faults),
        *(wording.line(change) + "." for change in bounds if change.basis or change.kind == "install"),
        *(remark.text for remark in plan.notes if position in remark.faults),
        *(note for stage in stages for note in stage.notes),
        fault.advice,
    ]
    commands = tuple(shell.command(action) for stage in stages for action in stage.actions)
    return Fix(commands, " ".join(dict.fromkeys(filter(None, notes))))
