"""`envscan run`: scan for a command, then become it unless the verdict forbids."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress

from envscan.api import report_on
from envscan.cli import COULD_NOT_SCAN, config, handover, options, output
from envscan.model.errors import ScanError
from envscan.model.facts.job import Job
from envscan.model.redact.secrets import without_secrets
from envscan.model.report import Report, snapshot_of
from envscan.model.request import Request
from envscan.model.wording import printable
from envscan.output.terminal import wants_colour
from envscan.sources.job.command import Target, target_of
from envscan.sources.job.grants import granted_gpus
from envscan.sources.python.target import find, users_program

# As in a shell.
CANNOT_EXECUTE = 126
NOT_FOUND = 127


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "envscan run [options] -- CMD..."
    parser.epilog = "exit status: the job's own; or 1, 2 or 3 as for a scan, where it was not started"
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, metavar="CMD", help="the job; it gives interpreter and scope")
    add(
        "--strict",
        action=argparse.BooleanOptionalAction,
        help="do not start the job if there could be no complete scan",
    )
    add("--check", action="store_true", help="only decide: exit 0 instead of starting CMD, which is optional")
    add("-v", "--verbose", action="store_true", help="show the whole report, even if all is well")
    options.add_scan_options(parser)
    output.add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    command = options.command_from(arguments)
    if not (command or arguments.check):
        raise ScanError("there is no command to run", "as in: envscan run -- python train.py")
    variables = handover.inherited_variables()
    program = Target(variables, "").locate(command[0]) if command else ""
    if program is None:
        if os.path.dirname(command[0]) and os.path.exists(command[0]):
            return _cannot_start(command[0], "it is not a program that can be run", CANNOT_EXECUTE)
        return _cannot_start(command[0], "there is no such program", NOT_FOUND)
    with handover.waiting_for_children():
        status = _gate(arguments, command, variables)
    if status or arguments.check:
        return status
    try:
        return handover.become(program, command, variables)
    except OSError as error:
        if error.errno == errno.ENOENT:
            return _cannot_start(command[0], "the interpreter that it names does not exist", NOT_FOUND)
        return _cannot_start(command[0], error.strerror or str(error), CANNOT_EXECUTE)


def _gate(arguments: argparse.Namespace, command: Sequence[str], variables: Mapping[str, str]) -> int:
    try:
        os.getcwd()
    except OSError:
        return _unscanned(ScanError("the working folder no longer exists"), bool(arguments.strict))
    # A mistake up to here is the user's own, and stops the job: a typo must not switch the gate off.
    settings = options.settings_from(arguments)
    request = options.request_from(arguments, settings)
    if arguments.python is not None and not arguments.node_only:
        find(arguments.python, variables)
    if request.host is not None:
        from envscan.sources import saved

        saved.load(request.host)
    strict = bool(settings.strict if arguments.strict is None else arguments.strict)
    try:
        report = report_on(_for_command(request, arguments, settings, command, variables))
    except Exception as error:  # not even a bug in envscan may cost a job its place in the queue
        if os.environ.get("ENVSCAN_DEBUG") and not isinstance(error, ScanError):
            raise
        return _unscanned(error, strict)
    status = 0 if report.exit_code == COULD_NOT_SCAN and not strict else report.exit_code
    with suppress(OSError):
        _tell(report, arguments, status)
    return status


def _for_command(
    request: Request,
    arguments: argparse.Namespace,
    settings: config.Settings,
    command: Sequence[str],
    variables: Mapping[str, str],
) -> Request:
    target = target_of(command, variables, request.working_folder)
    job = request.job
    if arguments.gpus is None and settings.gpus is None and not (request.assume_gpu or request.host):
        job = job._replace(gpus=granted_gpus(target.variables))
    python = arguments.python or target.python or request.python
    if command and not job.node_only:
        if target.is_known and not arguments.script:  # the command's own program replaces the file's
            job = job._replace(scripts=())
        if target.without_site:
            raise ScanError("with -S, Python finds no installed package until the job sets its own path")
        if python or job.has_scope or any(users_program(n, target.variables) for n in ("python", "python3")):
            job = _with_scope(job, target)
        else:  # a node without Python has no torch to be at fault
            job = job._replace(node_only=True)
    return request._replace(
        variables=target.variables, working_folder=target.working_folder, python=python, job=job
    )


def _with_scope(job: Job, target: Target) -> Job:
    # The command's script goes first: its folder is where the required modules are looked for too.
    return job._replace(
        require=tuple(dict.fromkeys((*target.require, *job.require))),
        scripts=tuple(dict.fromkeys((*target.scripts, *job.scripts))),
        if_installed=target.if_installed,
        module=target.module,
        statements=target.statements,
        application=target.application,
        python_flags=target.python_flags,
    )


def _tell(report: Report, arguments: argparse.Namespace, status: int) -> None:
    """Standard output is the job's."""
    whole = arguments.verbose or arguments.format
    if not report.complete or (report.verdict != "ok" and (arguments.outputs or not whole)):
        _say(*_findings(report, status))
    if arguments.outputs or whole:
        shown = io.StringIO()
        try:
            with redirect_stdout(shown):
                output.emit(report, arguments)
        except ScanError as error:
            _say(f"envscan: warning: {printable(str(error))}")
        _say(*shown.getvalue().splitlines())


def _findings(report: Report, status: int) -> list[str]:
    from envscan.output import text

    snapshot = snapshot_of(report)
    node = snapshot.variables.get("SLURMD_NODENAME") or snapshot.machine.host.name
    subject = f"{snapshot.interpreter.executable} on {node}" if snapshot.interpreter else node
    outcome = "; the job is not started" if status else "" if report.complete else "; the job runs anyway"
    lines = [printable(f"envscan: {subject}: {text.verdict_line(report)}{outcome}")]
    colour = sys.stderr is not None and wants_colour(sys.stderr)
    for finding in report.findings:
        if finding.severity != "info" and not finding.waived:
            lines += text.finding_lines(finding, colour)
    return lines


def _unscanned(error: Exception, strict: bool) -> int:
    cause = str(error) if isinstance(error, (ScanError, OSError)) else f"internal error: {error!r}"
    outcome = "the job is not started (strict)" if strict else "warning: the job runs unchecked"
    hints = [f"hint: {printable(error.hint)}"] if isinstance(error, ScanError) and error.hint else []
    _say(*map(without_secrets, (f"envscan: {outcome}: could not scan: {printable(cause)}", *hints)))
    return COULD_NOT_SCAN if strict else 0


def _cannot_start(name: str, reason: str, status: int) -> int:
    _say(printable(f"envscan: cannot run {without_secrets(name) or repr(name)}: {reason}"))
    return status


def _say(*lines: str) -> None:
    """In one write, so that ranks which share a log do not interleave. A lost log stops no job."""
    if sys.stderr is not None:
        data = "".join(f"{line}\n" for line in lines).encode(sys.stderr.encoding, "backslashreplace")
        with suppress(OSError):
            while data:
                data = data[os.write(sys.stderr.fileno(), data) :]
