"""Show a plan and carry it out: it is proved, or it is undone. All of it is told on standard error."""

import os
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from envscan.model.request import Request
from envscan.repair import commands, script
from envscan.repair.index import LONGEST_CALL
from envscan.repair.journal import Journal, Undone
from envscan.repair.live import Repair, with_settings
from envscan.repair.plan import Action
from envscan.repair.proof import prove
from envscan.repair.shells import Shell
from envscan.system import children, interruptions

# Each installer's own switch: they then use their caches and local folders alone.
_OFFLINE = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "CONDA_OFFLINE": "true", "MAMBA_OFFLINE": "true"}


class Outcome(NamedTuple):
    status: int  # the exit status
    steps_done: int = 0
    left: tuple[str, ...] = ()
    restored: bool = False


def tell(line: str = "") -> None:
    with suppress(OSError):  # a closed terminal must not stop a restore
        print(script.shown(line), file=sys.stderr, flush=True)


def show(repair: Repair, request: Request, shell: Shell, offline: bool) -> None:
    for line in script.overview(repair):
        tell(line)
    variables = dict(request.variables)
    for number, stage in enumerate(repair.plan.stages, 1):
        tell()
        for line in script.comments(number, stage, shell):
            tell(line)
        variables = with_settings(variables, stage.actions)
        for action in stage.actions:
            tell(f"   $ {shell.command(action)}")
            if action.dry_run and not offline:
                _preview(action, variables, request.working_folder)
    tell()


def _preview(action: Action, variables: Mapping[str, str], folder: str) -> None:
    try:
        ended = children.Child(action.dry_run, variables, folder).wait(time.monotonic() + LONGEST_CALL)
    except OSError as error:
        tell(f"   Its dry run could not start: {error.strerror}")
        return
    tell("   Its dry run says:" if ended.status == 0 else f"   Its dry run {ended.describe()}:")
    for line in ended.output.splitlines():
        if not line.startswith("Requirement already satisfied"):
            tell(f"     {line.rstrip()}")


def carry_out(repair: Repair, request: Request, shell: Shell, offline: bool, journal: Journal) -> Outcome:
    """`journal` is locked."""
    if repair.reach is None:
        return _attempt(repair, request, shell, offline, journal)[0]
    tell(f"envscan: keeping all that the steps could replace or remove, in {journal.store}")
    journal.keep(repair.reach)
    stands = False
    try:
        outcome, stands = _attempt(repair, request, shell, offline, journal)
    finally:
        if not stands:
            with interruptions.postponed():
                tell_undone(journal.undo(at_once=True))
    for line in script.way_back(repair, shell) if stands else ():
        tell(line)
    return outcome._replace(restored=not stands)


def tell_undone(undone: Undone) -> None:
    if undone.rescued:
        tell(f"envscan: the files that were in the way may be yours, and are now in {undone.rescued}")
    for path in undone.lost:
        tell(f"envscan: not restored, because its copy has been changed or deleted: {path}")
    tell(f"envscan: {'all else' if undone.lost else 'everything'} is restored to its state before the repair")


def _attempt(
    repair: Repair, request: Request, shell: Shell, offline: bool, journal: Journal
) -> tuple[Outcome, bool]:
    """With whether the changes should stay."""
    stages, variables = repair.plan.stages, dict(request.variables)
    for number, stage in enumerate(stages, 1):
        tell(script.starting(number, stages))
        variables = with_settings(variables, stage.actions)
        try:
            for action in stage.actions:
                _do(action, variables | _OFFLINE if offline else variables, request.working_folder, journal)
        except OSError as error:
            tell(f"envscan: step {number} of {len(stages)} failed: {error}")
            return Outcome(1, number - 1, (f"step {number} failed: {stage.title}",)), False
    if repair.reach:
        journal.seal()
    proof = prove(repair, request, variables, shell, tell)
    for line in proof.left:
        tell(f"envscan: left: {line}")
    if stages and not proof.left:
        tell("envscan: mended")
    return Outcome(proof.status, len(stages), proof.left), proof.holds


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
