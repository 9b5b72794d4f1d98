"""The command line: one module a command, imported only when it is called."""

import argparse
import gc
import io
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Protocol

import envscan
from envscan.cli.output import COULD_NOT_SCAN, complain
from envscan.cli.parser import Parser
from envscan.model.errors import ScanError
from envscan.system import interruptions

COMMANDS = {
    "preview": "judge a requirements or lock file before installing, or find builds that work here",
    "which": "list every copy of a module or shared library, and why one wins",
    "explain": "diagnose an error, a log or a forum post",
    "show": "judge and render a saved report",
    "diff": "say what changed, or find the odd nodes among many reports",
    "fix": "print the repair as a shell script, or apply it",
    "run": "scan for a command, then run it unless the verdict forbids",
    "job": "judge a batch script or a notebook in the environment where it will run",
    "envs": "find the environments on this machine, and judge each",
    "hook": "print a pre-flight hook for a scheduler",
    "checks": "list or search the checks, or describe one",
}
_EXIT_CODES = (
    "exit status: 0 fit to run, 1 the environment is at fault, 2 could not scan, 3 the node is at fault"
)


class _Command(Protocol):
    """A module of this package. Its `run` declares what surrounds it with a decorator of `watched`."""

    EXAMPLES: dict[str, str]  # for --help: a command line, and what it does

    def configure(self, parser: Parser) -> None: ...
    def run(self, arguments: argparse.Namespace) -> int: ...


def main(argv: Sequence[str], default_python: str | None = None, may_fork: bool = False) -> int:
    """With `may_fork`, the caller has nothing left to do but exit: a failing fork returns from here too."""
    gc.set_threshold(700_000)  # a scan makes many small objects and few cycles
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed: only the exit status is wanted
            setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace"))
    try:
        interruptions.unwind_on_endings()
        status = _dispatch(list(argv), default_python, may_fork)
        sys.stdout.flush()
        return status
    except ScanError as error:
        complain(str(error), error.hint)
    except KeyboardInterrupt as interruption:
        return 128 + int(getattr(interruption, "number", signal.SIGINT))
    except BrokenPipeError:
        pass
    except MemoryError:
        complain("ran out of memory", "raise the limit (ulimit -v, or the job's)")
    except OSError as error:
        complain(f"{error.filename or 'input or output failed'}: {error.strerror or error}")
    except Exception as error:
        if os.environ.get("ENVSCAN_DEBUG"):
            raise
        complain(
            f"internal error: {type(error).__name__}: {error}",
            "please report it; ENVSCAN_DEBUG=1 shows where",
        )
    _drop_unwritable_output()
    return COULD_NOT_SCAN


def _dispatch(argv: list[str], default_python: str | None, may_fork: bool) -> int:
    began = time.monotonic()
    name = argv.pop(0) if argv and argv[0] in (*COMMANDS, "scan") else "scan"
    if name == "scan":
        parser = Parser("envscan", description=envscan.__doc__, epilog=_EXIT_CODES)
        parser.commands = COMMANDS
        parser.add_argument("--version", action="version", version=f"envscan {envscan.__version__}")
    else:
        parser = Parser(f"envscan {name}", description=COMMANDS[name])
    parser.set_defaults(default_python=default_python, may_fork=may_fork, began=began)
    command = _imported(name)
    parser.examples = command.EXAMPLES
    command.configure(parser)
    # argparse cannot take a second run of operands after an option.
    own = argv.index("--") if name == "job" and "--" in argv[1:-1] else len(argv)
    arguments, unknown = parser.parse_known_args(argv[:own])
    if unknown and vars(arguments).get("paths") and not any(word.startswith("-") for word in unknown):
        arguments.paths += unknown
    elif unknown:
        for_the_script = "; a script's own are not needed" if vars(arguments).get("paths") else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{for_the_script}")
    if own < len(argv):
        arguments.arguments += argv[own + 1 :]
    return command.run(arguments)


def _imported(name: str) -> _Command:
    command: _Command
    if name == "which":
        from envscan.cli import which as command
    elif name == "explain":
        from envscan.cli import explain as command
    elif name == "show":
        from envscan.cli import show as command
    elif name == "diff":
        from envscan.cli import diff as command
    elif name == "fix":
        from envscan.cli import fix as command
    elif name == "run":
        from envscan.cli import run as command
    elif name == "envs":
        from envscan.cli import envs as command
    elif name == "job":
        from envscan.cli import job as command
    elif name == "preview":
        from envscan.cli import preview as command
    elif name == "hook":
        from envscan.cli import hook as command
    elif name == "checks":
        from envscan.cli import checks as command
    else:
        from envscan.cli import scan as command
    return command


def _drop_unwritable_output() -> None:
    """Python flushes again as it exits, and would print a second error."""
    for descriptor, stream in enumerate((sys.stdout, sys.stderr), 1):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
