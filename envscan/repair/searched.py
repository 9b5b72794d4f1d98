"""The plan that a search makes or proves; or the tables' plan, with the reason why it is unproved."""

from collections.abc import Sequence

from envscan.model.faults import Fault, SetAside
from envscan.model.request import Request
from envscan.model.wording import shortened
from envscan.repair.choosing.solver import solve
from envscan.repair.command import Wishes
from envscan.repair.draft import Draft
from envscan.repair.index import UnreachableError
from envscan.repair.plan import Note, Plan, Proof, Say, Scanner
from envscan.repair.search import account
from envscan.repair.search.mend import Found, Search, can_be_tried, is_unfit_for_the_gpu, throwaway
from envscan.repair.search.moves import PointlessError
from envscan.repair.search.testing import errors_of, is_reproduced
from envscan.repair.stages.schedule import schedule

_OFFLINE = "Without an index, nothing could be tried."
_LONGEST_ERROR = 300


def for_command(start: Draft, request: Request, wishes: Wishes, say: Say) -> tuple[Plan, Draft]:
    """Only what the command needs is changed."""
    assert wishes.command
    errors = errors_of(start.faults)
    start = solve(Draft(start.snapshot, (), start.disk))
    with throwaway(start) as overlay:
        command = wishes.command.aimed(start.interpreter.executable)
        say("running the command")
        first = overlay.before(command).run()
        say(f"  it {shortened(first.verdict, _LONGEST_ERROR)}")
        if first.raised is None and not is_unfit_for_the_gpu(errors, start.snapshot):
            more = " If it fails later than that, raise --startup." * first.still_running
            note = Note(frozenset(), f"The command {first.verdict}, so nothing is changed.{more}")
            return Plan(start.snapshot, notes=(note,), proof=Proof(True, command.words)), start
        found = Found(reasons=[_OFFLINE])
        if any(isinstance(step, SetAside) for fault in errors for step in fault.steps):
            found = Found(reasons=["A file is in the way, and an overlay cannot rename it."])
        elif not wishes.offline:
            try:
                search = Search(start, request, overlay, wishes.budget, wishes.as_of, say)
                found = search.for_command(command, first, errors)
            except (PointlessError, UnreachableError) as error:
                found = _cut_off(error)
    verdict = shortened(first.verdict, _LONGEST_ERROR) if first.raised else "passes here, but not on that GPU"
    failure = Fault("command-fails", "error", f"The command {verdict}")
    if found.draft:
        return _proved(found, [*errors, failure], [failure], request, command.words), found.draft
    # What the tables advise is worth showing only as far as the search has not refuted it.
    draft = solve(Draft(start.snapshot, errors, start.disk))
    if found.tried and can_be_tried(draft):
        draft = Draft(start.snapshot, [each._replace(steps=(), advice="") for each in errors], start.disk)
    plan = schedule(draft, request.variables)
    reasons = [Note(frozenset({len(errors)}), text) for text in found.reasons]
    plan = plan._replace(faults=(*plan.faults, failure), proof=Proof(False, command.words, found.tried))
    return plan._replace(left=(*plan.left, *reasons)), draft


def for_proofs(
    scanner: Scanner, planned: Draft, request: Request, wishes: Wishes, say: Say
) -> tuple[Plan, Draft]:
    """`planned` is what the tables and the releases' files suggest."""
    targets = list(filter(is_reproduced, errors_of(planned.faults)))
    if wishes.offline or not (targets and request.confirm and can_be_tried(planned)):
        return schedule(planned, request.variables), planned
    start = solve(Draft(planned.snapshot, (), planned.disk))
    try:
        with throwaway(start) as overlay:
            search = Search(start, request, overlay, wishes.budget, wishes.as_of, say)
            found = search.for_proofs(scanner, planned, targets)
    except (PointlessError, UnreachableError) as error:
        found = _cut_off(error)
    if found.draft and found.draft is not planned:
        plan = _proved(found, planned.faults, found.mended, request, ())
        plan = plan._replace(left=tuple(note for note in planned.left if note.faults - plan.mended))
    else:
        plan = schedule(planned, request.variables)._replace(proof=Proof(bool(found.draft), (), found.tried))
    unmended = frozenset(planned.faults.index(each) for each in targets if each not in found.mended)
    if not found.tried and plan.stages and unmended <= plan.mended:  # it is only unproved
        plan = plan._replace(notes=(*plan.notes, *(Note(unmended, text) for text in found.reasons)))
    elif found.reasons:
        said = [note for note in plan.left if note.faults == unmended]
        why = Note(unmended, " ".join((*(note.text for note in said), *found.reasons)))
        plan = plan._replace(left=(*(note for note in plan.left if note not in said), why))
    return plan, found.draft or planned


def _cut_off(error: Exception) -> Found:
    if isinstance(error, UnreachableError):
        return Found(reasons=[f"The index did not answer, so nothing could be proved: {error}"])
    return Found(reasons=[str(error)])


def _proved(
    found: Found, faults: Sequence[Fault], mended: Sequence[Fault], request: Request, words: Sequence[str]
) -> Plan:
    assert found.draft
    positions = frozenset(map(faults.index, mended))
    plan = account.attributed(schedule(found.draft, request.variables), faults, positions)
    return plan._replace(proof=Proof(True, words, found.tried))
