"""`envscan fix`: print the repair as a script, apply it, or undo it."""

import argparse
import io
import json
import os
import sys
from contextlib import nullcontext, suppress
from typing import Any

from envscan import api
from envscan.cli import options
from envscan.cli.output import COULD_NOT_SCAN, complain
from envscan.model import shells
from envscan.model.errors import ScanError
from envscan.model.request import Request
from envscan.output import plan_json, plan_script
from envscan.repair.transaction import apply
from envscan.repair.transaction.journal import Journal
from envscan.repair.transaction.proof import Applied
from envscan.repair.transaction.reach import prefix_of
from envscan.system import interruptions

_SHELLS: dict[str, shells.Shell] = {"posix": shells.Posix(), "powershell": shells.PowerShell()}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the repair").add_argument
    add("--apply", action="store_true", help="show the plan, ask, run it, then repeat what failed")
    add("--undo", action="store_true", help="restore the state before the last repair")
    add("-y", "--yes", action="store_true", help="with --apply: do not ask")
    add("--offline", action="store_true", help="never contact a package index")
    add("--json", action="store_true", help="print the plan as data")
    add("--shell", choices=tuple(_SHELLS), help="the script's language (default: powershell on Windows)")
    options.add_scan_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.undo and arguments.apply:
        raise ScanError("--undo and --apply exclude each other")
    if arguments.yes and not (arguments.apply or arguments.undo):
        raise ScanError("--yes answers the question that --apply asks", "add --apply, or drop --yes")
    request = options.request_from(arguments)
    if arguments.undo:
        return _undo(Journal(prefix_of(request), request.variables), arguments.json)
    shell = _SHELLS[arguments.shell] if arguments.shell else shells.for_platform(sys.platform)
    if arguments.apply:
        return _apply(arguments, request, shell)
    plan = api.plan_repair(request, arguments.offline, complain)
    if arguments.json:
        _print(plan_json.to_dict(plan, shell))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a path must come out as the bytes that name it
            sys.stdout.reconfigure(encoding=sys.getfilesystemencoding(), errors="backslashreplace")
        sys.stdout.write(plan_script.render(plan, shell))
    return COULD_NOT_SCAN if plan.unjudged else 0


def _apply(arguments: argparse.Namespace, request: Request, shell: shells.Shell) -> int:
    journal = Journal(sys.prefix if request.job.node_only else prefix_of(request), request.variables)
    # Before the scan: a plan made beside another repair would be stale.
    with nullcontext() if request.job.node_only else journal.locked(complain):
        if journal.is_unfinished():
            complain(
                "an earlier repair was cut off; its backup stays, and a further --undo goes back to before it"
            )
        plan = api.plan_repair(request, arguments.offline, complain)
        dry_run = (lambda _: []) if arguments.offline else apply.dry_runner(request)
        for line in plan_script.proposal(plan, shell, dry_run):
            _tell(line)
        if plan.stages and not (arguments.yes or _agrees()):
            complain("nothing was changed")
            outcome = Applied(1, ("the plan was declined",))
        else:
            outcome = api.apply_repair(plan, request, shell, arguments.offline, journal, _tell)
    if arguments.json:
        applied = {"works": outcome.status == 0, "steps_done": outcome.steps_done, "left": list(outcome.left)}
        _print(plan_json.to_dict(plan, shell) | {"applied": applied | {"restored": outcome.restored}})
    return outcome.status


def _undo(journal: Journal, as_json: bool) -> int:
    began = os.path.exists(os.path.join(journal.store, "lock"))
    with journal.locked(complain), interruptions.postponed():
        if not (began or journal.latest()):
            raise ScanError(f"there is no repair of {journal.prefix} to undo")
        undone = journal.undo()
    apply.tell_undone(undone, _tell)
    if as_json:
        result = {"rescued": undone.rescued or None, "lost": list(undone.lost)}
        _print({"schema_version": plan_json.SCHEMA_VERSION, "undone": result})
    return 1 if undone.lost else 0


def _tell(line: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop a restore
        print(plan_script.shown(line), file=sys.stderr, flush=True)


def _print(data: dict[str, Any]) -> None:
    print(json.dumps(plan_json.without_credentials(data), indent=2))


def _agrees() -> bool:
    print("Apply this plan? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise ScanError(
            "there is nobody to ask, so nothing was changed", "pass --yes to apply without asking"
        )
    return answer.strip().lower() in ("y", "yes")
