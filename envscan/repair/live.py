"""The plan of `envscan fix`: made from a scan of this machine, and checked against what would come of it."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress

from envscan.model.faults import DropPathEntry, Fault, Judgement, MatchTorch, ReplaceTorch, SetVariable
from envscan.model.redact.secrets import MASK
from envscan.model.request import Request, Scanner
from envscan.repair import (
    commands,
    companions,
    is_edit,
    provenance,
    rehearsal,
    resolve,
    surroundings,
    to_mend,
    wheels,
)
from envscan.repair.disk import Disk
from envscan.repair.draft import Draft
from envscan.repair.index import Index, UnreachableError
from envscan.repair.live_disk import LiveDisk
from envscan.repair.plan import Action, ImpossibleError, Plan, Remark, faults_of, run, with_settings
from envscan.repair.reach import reach_of
from envscan.repair.schedule import schedule
from envscan.repair.solver import solve

MOST_RESCANS = 3


def prepare(scanner: Scanner, request: Request, offline: bool, say: Callable[[str], None]) -> Plan:
    first = scanner.examine(request)
    last, faults, mended = _behind_variables(scanner, request, first)
    snapshot = last.snapshot
    disk = LiveDisk(snapshot.interpreter, request.variables) if snapshot.interpreter else Disk()
    draft = Draft(snapshot, disk)
    solve(draft, faults)
    note = ""
    if not offline and snapshot.interpreter and (draft.changes or draft.left):
        draft, faults, note = _with_index(scanner, draft, faults, mended, say)
    plan = _with_credentials(_with_advice(schedule(draft, faults, request.variables)))
    spared = [
        Remark(frozenset(), f"{each.summary}. Nothing was seen to fail by that edit, so it stays.")
        for each in last.faults
        if is_edit(each) and each not in faults and each.packages[0] not in draft.changes
    ]
    return plan._replace(
        snapshot=first.snapshot,
        notes=(*plan.notes, *spared),
        index_note=note,
        reach=reach_of(plan),
        unjudged=tuple(each for each in last.unchecked if each.needed),
    )


def _with_credentials(plan: Plan) -> Plan:
    """A command with a masked URL reads the real one when it runs, from the metadata that holds it."""

    def wrapped(action: Action) -> Action:
        masked = [word for word in action.arguments if MASK in word and "://" in word]
        if action.kind != "run" or not masked:
            return action
        names = {word.partition(" @ ")[0] for word in masked}
        files = [
            os.path.join(
                copy.location, copy.metadata, "direct_url.json" if copy.name in names else "METADATA"
            )
            for copy in plan.snapshot.packages.distributions
            if copy.name in names or any(each.url and each.name in names for each in copy.requires)
        ]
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
        stages = surroundings.variable_stages(Draft(scan.snapshot, Disk()), settled, request.variables)
        variables = with_settings(request.variables, [action for stage in stages for action in stage.actions])
        mended = request._replace(variables=variables, python=python.executable)
        scan = scanner.examine(mended)
    return scan, settled + faults, mended


def _with_index(
    scanner: Scanner, offline: Draft, faults: list[Fault], request: Request, say: Callable[[str], None]
) -> tuple[Draft, list[Fault], str]:
    installer = wheels.installer_for(offline)
    if installer.first:
        return offline, faults, ""
    tool = "uv" if installer.is_uv else "pip"
    with tempfile.TemporaryDirectory(prefix="envscan-", ignore_cleanup_errors=True) as scratch:
        index = Index(
            installer,
            request.variables,
            request.working_folder,
            os.path.realpath(scratch),
            lambda: say(f"asking the index that {tool} is configured with (--offline forbids this)"),
            lambda folders: rehearsal.errors(scanner, request, offline.snapshot, folders),
        )
        try:
            draft, faults = _rehearsed(offline, faults, index)
        except UnreachableError as error:
            say(f"the index did not answer, so the plan is made without it: {error}")
            return (
                offline,
                faults,
                f"The index that {tool} is configured with did not answer; no version is checked.",
            )
    return (
        draft,
        faults,
        f"Versions were looked up in the index that {tool} is configured with." * index.contacted,
    )


def _rehearsed(offline: Draft, faults: list[Fault], index: Index) -> tuple[Draft, list[Fault]]:
    """Plan, scan what the plan would leave, and plan again with what that shows."""
    rejected: dict[str, str] = {}
    best: tuple[Draft, list[Fault], list[Fault]] | None = None
    for _ in range(rehearsal.MOST_ROUNDS):
        draft = _resolved(offline, faults, index, rejected)
        if best and len(draft.left) > len(best[0].left):
            break
        errors = rehearsal.remaining(draft, index, faults)
        if best is None or len(errors) < len(best[2]):
            best = draft, faults, errors
        if not errors:
            break
        more, rejected_before = rehearsal.learn(draft, errors, faults, rejected), draft.rejected
        if not more and rejected == rejected_before:
            break
        faults = [*faults, *more]
    assert best
    draft, faults, errors = best
    for error in errors:
        draft.left.append(
            Remark(frozenset(), f"A scan of the planned releases still finds this: {error.summary}")
        )
    return draft, faults


def _resolved(offline: Draft, faults: list[Fault], index: Index, rejected: dict[str, str]) -> Draft:
    def attempt(faults: list[Fault]) -> Draft:
        draft = Draft(offline.snapshot, offline.disk, index)
        draft.rejected = dict(rejected)
        solve(draft, faults)
        resolve.prefer_own_index(draft, index)
        resolve.replace_unobtainable(draft, index)
        resolve.check_conda(draft, index)
        resolve.resolve(draft, index)
        provenance.check_index(draft, index)
        return draft

    with suppress(ImpossibleError):
        return attempt(faults)
    # Take the faults in one at a time, so that one that is impossible does not hold up the others.
    taken = [fault._replace(steps=(), trial=None) for fault in faults]
    left = []
    for position in sorted(range(len(faults)), key=lambda at: faults[at].severity != "error"):
        reasons = []
        for fault in (faults[position], *_by_moving_torch(offline, faults[position])):
            try:
                attempt([*taken[:position], fault, *taken[position + 1 :]])
            except ImpossibleError as error:
                reasons.append(str(error))
            else:
                taken[position] = fault
                break
        else:
            left.append(Remark(frozenset({position}), reasons[0]))
    draft = attempt(taken)
    draft.left += left
    return draft


def _by_moving_torch(draft: Draft, fault: Fault) -> list[Fault]:
    """The last resort where no release of a companion goes with this torch."""
    made_for = [companions.torch_of(draft, step.name) for step in fault.steps if isinstance(step, MatchTorch)]
    if fault.severity != "error" or len(made_for) != 1 or not made_for[0]:
        return []
    return [fault._replace(steps=(ReplaceTorch(made_for[0]),))]


def _with_advice(plan: Plan) -> Plan:
    """No error goes unmentioned."""
    handled = plan.mended | faults_of(plan.left)
    notes, left = list(plan.notes), list(plan.left)
    for position, fault in enumerate(plan.faults):
        if position not in handled and fault.severity == "error":
            left.append(Remark(frozenset({position}), fault.advice or "envscan knows no command for this."))
        elif fault.advice:
            notes.append(Remark(frozenset({position}), f"{fault.id}: {fault.advice}"))
    return plan._replace(notes=tuple(notes), left=tuple(left))
