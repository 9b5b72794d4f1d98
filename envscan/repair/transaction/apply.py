"""Carry out a plan: it is proved, or it is undone."""

import os
import shutil
import time
from collections.abc import Callable, Mapping

from envscan.model.request import Request, Scanner
from envscan.model.shells import Action, Shell
from envscan.repair import wording
from envscan.repair.index import LONGEST_CALL
from envscan.repair.plan import Plan, with_settings
from envscan.repair.transaction import commands
from envscan.repair.transaction.journal import Journal, Undone
from envscan.repair.transaction.proof import Applied, prove
from envscan.system import children, interruptions

# Each installer's own switch: they then use their caches and local folders alone.
_OFFLINE = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "CONDA_OFFLINE": "true", "MAMBA_OFFLINE": "true"}


Tell = Callable[[str], None]


def dry_runner(request: Request) -> Callable[[Action], list[str]]:
    """Tells what each action of a plan would change, under the variables that the earlier ones set."""
    variables = request.variables

    def dry_run(action: Action) -> list[str]:
        nonlocal variables
        variables = with_settings(variables, [action])
        if not action.dry_run:
            return []
        try:
            child = children.Child(action.dry_run, variables, request.working_folder)
            ended = child.wait(time.monotonic() + LONGEST_CALL)
        except OSError as error:
            return [f"   Its dry run could not start: {error.strerror}"]
        lines = [
            each for each in ended.output.splitlines() if not each.startswith("Requirement already satisfied")
        ]
        heading = "   Its dry run says:" if ended.status == 0 else f"   Its dry run {ended.describe()}:"
        return [heading, *(f"     {line.rstrip()}" for line in lines)]

    return dry_run


def carry_out(
    scanner: Scanner, plan: Plan, request: Request, shell: Shell, offline: bool, journal: Journal, tell: Tell
) -> Applied:
    """`journal` is locked."""
    if plan.reach:
        tell(f"envscan: keeping all that the steps could replace or remove, in {journal.store}")
        journal.keep(plan.reach)
    result = None
    try:
        result = _failure(plan, request, offline, journal, tell)
        if result is None:
            if plan.reach:
                journal.seal()
            result = prove(scanner, plan, request, shell, tell)
    finally:
        if plan.reach and not (result and result.stands):
            with interruptions.postponed():
                tell_undone(journal.undo(at_once=True), tell)
    for line in wording.way_back(plan, shell) if result.stands else ():
        tell(line)
    return result._replace(restored=bool(plan.reach) and not result.stands)


def tell_undone(undone: Undone, tell: Tell) -> None:
    if undone.rescued:
        tell(f"envscan: the files that were in the way may be yours, and are now in {undone.rescued}")
    for path in undone.lost:
        tell(f"envscan: not restored, because its copy has been changed or deleted: {path}")
    tell(f"envscan: {'all else' if undone.lost else 'everything'} is restored to its state before the repair")


def _failure(plan: Plan, request: Request, offline: bool, journal: Journal, tell: Tell) -> Applied | None:
    """Run the stages, up to one that fails."""
    variables = dict(request.variables)
    for number, stage in enumerate(plan.stages, 1):
        tell(wording.starting(number, plan))
        variables = with_settings(variables, stage.actions)
        try:
            for action in stage.actions:
                _do(action, variables | _OFFLINE if offline else variables, request.working_folder, journal)
        except OSError as error:
            tell(f"envscan: step {number} of {len(plan.stages)} failed: {error}")
            return Applied(1, (f"step {number} failed: {stage.title}",), steps_done=number - 1)
    return None


def _do(action: Action, variables: Mapping[str, str], folder: str, journal: Journal) -> None:
    arguments = action.arguments
    if action.kind == "run":
        if status := commands.run(arguments, variables, folder, journal.lock):
            raise ChildProcessError(f"{arguments[0]} {children.Ended(status, (), '').describe()}")
    elif action.kind == "rename":
        if os.path.lexists(arguments[1]):
            raise FileExistsError(f"{arguments[1]} has appeared since the plan was made")
        os.rename(arguments[0], arguments[1])
    elif action.kind == "discard":
        shutil.rmtree(arguments[0], ignore_errors=True)
    elif action.kind not in ("set", "unset"):
        raise TypeError(f"a live plan has no action {action.kind}")
