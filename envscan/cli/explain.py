"""Diagnose an error, a job log or a forum post."""

import argparse
import json
import sys
from contextlib import ExitStack
from typing import IO

from envscan.api.explain import explain, read_paste
from envscan.cli.output import print_text
from envscan.formats.text import unpacked
from envscan.model.errors import ScanError
from envscan.model.report import Report
from envscan.output import explanation as render
from envscan.output.terminal import wants_colour
from envscan.sources.pasted.paste import Paste


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="any text, or a .gz, .bz2 or .xz of it (default: standard input)",
    )
    facts = parser.add_mutually_exclusive_group().add_argument
    facts("--report", metavar="REPORT", help="confirm or rule out each cause with a saved report")
    facts("--python", metavar="PATH", help="the same with a scan of this interpreter or environment folder")
    add("--timeout", type=float, metavar="SECONDS", help="deadline of that scan")
    add("--no-cache", action="store_true", help="neither read nor write that scan's cache")
    add("--no-confirm", action="store_true", help="never import from the scanned environment")
    add("--no-redact", action="store_true", help="keep personal details in JSON")
    formats = parser.add_mutually_exclusive_group().add_argument
    formats("--json", dest="format", action="store_const", const="json", help="same as --format json")
    formats("--format", choices=("text", "json"), help="default: text")


def run(arguments: argparse.Namespace) -> int:
    if arguments.file == arguments.report == "-":
        raise ScanError("the text and the report cannot both come from standard input")
    paste = _read(arguments.file)
    report = _report(arguments)
    explanation = explain(paste, report)
    if arguments.format == "json" and not arguments.no_redact:
        render.hide_names(explanation, report)
    if arguments.format == "json":
        print_text(json.dumps(render.document(explanation), indent=2) + "\n")
    else:
        print_text(render.text(explanation, wants_colour(sys.stdout)))
    return 0


def _read(path: str) -> Paste:
    name = "standard input" if path == "-" else path
    try:
        with ExitStack() as stack:
            stream = _standard_input() if path == "-" else stack.enter_context(open(path, "rb"))
            return read_paste(unpacked(stream))
    except OSError as error:
        is_a_message = " " in path and ":" in path
        hint = "to explain a message, pipe it in: echo 'MESSAGE' | envscan explain" if is_a_message else ""
        raise ScanError(f"cannot read {name}: {error.strerror or error}", hint) from None


def _standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise ScanError("standard input is closed")
    if sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        print(f"Paste the error, then press {end}.", file=sys.stderr)
    return sys.stdin.buffer


def _report(arguments: argparse.Namespace) -> Report | None:
    if arguments.report is None and arguments.python is None:
        return None
    from envscan.api import assess, report_on
    from envscan.cli.options import request_from
    from envscan.sources import saved

    if arguments.report is not None:
        return assess(saved.load(arguments.report))
    return report_on(request_from(arguments))
