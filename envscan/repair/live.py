"""The plan of `envscan fix`: made from a scan of this machine, and checked against what would come of it."""

import os

from envscan.changes.recall import recall
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import DropPathEntry, Fault, Judgement, SetVariable
from envscan.model.redact.secrets import MASK
from envscan.model.request import Request
from envscan.model.shells import Action, run
from envscan.repair import searched
from envscan.repair.choosing.going_back import with_ways_back
from envscan.repair.choosing.solver import is_edit, solve, to_mend
from envscan.repair.command import Wishes
from envscan.repair.disk import Disk
from envscan.repair.draft import Draft
from envscan.repair.index import UnreachableError
from envscan.repair.online.rehearsal import with_index
from envscan.repair.pins import pins_of
from envscan.repair.plan import Note, Plan, Say, Scanner, faults_of, with_settings
from envscan.repair.stages.variables import variable_stages
from envscan.repair.transaction import commands
from envscan.repair.transaction.namesakes import to_compare
from envscan.repair.transaction.reach import reach_of

MOST_RESCANS = 3


def prepare(scanner: Scanner, request: Request, wishes: Wishes, say: Say) -> Plan:
    if wishes.command:
        # The command itself shows what a proof would, unless the findings are all that there is to go by.
        scan = scanner.examine(request._replace(confirm=request.confirm and wishes.offline))
        start = Draft(_with_its_past(scan.snapshot, request, False), scan.faults, Disk(request.variables))
        return _finished(*searched.for_command(start, request, wishes, say))
    first = scanner.examine(request)
    last, faults, mended = _behind_variables(scanner, request, first)
    disk = Disk(request.variables if last.snapshot.interpreter else None)
    snapshot = _with_its_past(last.snapshot, request, True)
    draft = solve(Draft(snapshot, with_ways_back(snapshot, faults), disk))
    note, offline = "", wishes.offline or not disk.is_live
    if not offline and (draft.changes or draft.left):
        try:
            draft, note = with_index(scanner, mended, draft, say)
        except UnreachableError as error:
            say(f"the index did not answer, so the plan is made without it: {error}")
            note, offline = "The index did not answer; no version is checked.", True
    plan, draft = searched.for_proofs(scanner, draft, request, wishes._replace(offline=offline), say)
    plan = _finished(_with_advice(plan), draft)
    spared = [
        Note(frozenset(), f"{each.summary}. It was edited and nothing was seen to fail, so it stays.")
        for each in last.faults
        if is_edit(each) and each not in plan.faults and each.packages[0] not in draft.changes
    ]
    unjudged = tuple(each for each in last.unchecked if each.needed)
    notes = (*plan.notes, *spared)
    return plan._replace(snapshot=first.snapshot, notes=notes, index_note=note, unjudged=unjudged)


def _with_its_past(snapshot: Snapshot, request: Request, scan_fails: bool) -> Snapshot:
    return snapshot._replace(earlier=recall(snapshot, request.variables, scan_fails=scan_fails))


def _finished(plan: Plan, draft: Draft) -> Plan:
    plan, disk = _with_credentials(plan), draft.disk
    return plan._replace(
        reach=reach_of(plan, disk), compared=to_compare(draft), pins=tuple(pins_of(plan, draft))
    )


def _with_credentials(plan: Plan) -> Plan:
    """A command with a masked URL reads the real one when it runs, from the metadata that holds it."""

    def wrapped(action: Action) -> Action:
        masked = [word for word in action.arguments if MASK in word and "://" in word]
        if action.kind != "run" or not masked:
            return action
        names = {word.partition(" @ ")[0] for word in masked}
        files = []
        for copy in plan.snapshot.packages.distributions:
            if copy.name in names or any(each.url and each.name in names for each in copy.requires):
                file = "direct_url.json" if copy.name in names else "METADATA"
                files.append(os.path.join(copy.location, copy.metadata, file))
        return run(*commands.own("run", *files, "--", *action.arguments))

    stages = [stage._replace(actions=tuple(map(wrapped, stage.actions))) for stage in plan.stages]
    return plan._replace(stages=tuple(stages))


def _behind_variables(
    scanner: Scanner, request: Request, scan: Judgement
) -> tuple[Judgement, list[Fault], Request]:
    """Scan again under the mended variables: what the old ones hid may be broken too."""
    settled: list[Fault] = []
    mended = request
    for rescans in range(MOST_RESCANS + 1):
        known = {(fault.id, fault.steps) for fault in settled}
        faults = [f for f in to_mend(scan.faults) if (f.id, f.steps) not in known]
        fresh = [f for f in faults if any(isinstance(step, (DropPathEntry, SetVariable)) for step in f.steps)]
        if not fresh or rescans == MOST_RESCANS or (python := scan.snapshot.interpreter) is None:
            break
        settled += fresh
        stages = variable_stages(Draft(scan.snapshot, settled), request.variables)
        variables = with_settings(request.variables, [action for stage in stages for action in stage.actions])
        mended = request._replace(variables=variables, python=python.executable)
        scan = scanner.examine(mended)
    return scan, settled + faults, mended


def _with_advice(plan: Plan) -> Plan:
    """No error goes unmentioned."""
    handled = plan.mended | faults_of(plan.left)
    notes, left = list(plan.notes), list(plan.left)
    for position, fault in enumerate(plan.faults):
        if position not in handled and fault.severity == "error":
            left.append(Note(frozenset({position}), fault.advice or "envscan knows no command for this."))
        elif fault.advice:
            notes.append(Note(frozenset({position}), f"{fault.id}: {fault.advice}"))
    return plan._replace(notes=tuple(notes), left=tuple(left))
