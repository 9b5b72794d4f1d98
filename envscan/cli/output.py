"""Where a report or a complaint goes, in which format, and whether it is redacted."""

import argparse
import contextlib
import os
import re
import stat
import sys
from collections.abc import Callable
from typing import NamedTuple

from envscan.model.errors import ScanError
from envscan.model.redact.secrets import without_secrets
from envscan.model.report import Report, redacted, snapshot_of
from envscan.model.wording import printable
from envscan.output import formats
from envscan.output.terminal import wants_colour

COULD_NOT_SCAN = 2
HOST_FIELD = "{host}"
_SUFFIXES = {".json": "json", ".md": "markdown", ".markdown": "markdown"}
_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    formats = group.add_mutually_exclusive_group()
    formats.add_argument(
        "--json", dest="format", action="store_const", const="json", help="same as --format json"
    )
    formats.add_argument(
        "--format",
        choices=("text", "json", "markdown"),
        help="default: what the suffix of FILE implies, else text",
    )
    group.add_argument(
        "-o",
        "--output",
        action="append",
        dest="outputs",
        metavar="FILE",
        help="write to FILE (repeatable); {host} in it is the node's name",
    )
    group.add_argument(
        "--no-redact",
        action="store_true",
        help="keep home folders, names and e-mail addresses in JSON, Markdown and files",
    )


class Destination(NamedTuple):
    file: str | None  # None: standard output
    form: str
    redact: bool


def destinations(arguments: argparse.Namespace) -> list[Destination]:
    """--format wins over the suffix of a lone file. Among several, a known suffix wins."""
    files: list[str | None] = list(dict.fromkeys(arguments.outputs or [None]))
    found = []
    for file in files:
        implied = _SUFFIXES.get(os.path.splitext(file or "")[1].lower())
        form = (implied if len(files) > 1 else None) or arguments.format or implied or "text"
        found.append(
            Destination(file, form, not arguments.no_redact and (file is not None or form != "text"))
        )
    return found


def to_each(arguments: argparse.Namespace, write: Callable[[Destination], None]) -> None:
    """One file that cannot be written does not cost the others."""
    failures = []
    for destination in destinations(arguments):
        try:
            write(destination)
        except ScanError as error:
            failures.append(error)
    if failures:
        raise ScanError("; ".join(map(str, failures)), failures[0].hint)


def emit(report: Report, arguments: argparse.Namespace) -> None:
    to_each(arguments, lambda destination: _emit(report, destination, arguments.verbose))


def _emit(report: Report, destination: Destination, verbose: bool) -> None:
    path = "-" if destination.file is None else destination.file
    shown = redacted(report, keep_host=HOST_FIELD in path) if destination.redact else report
    colour = path in _STANDARD_OUTPUT and wants_colour(sys.stdout)
    text = formats.render(shown, destination.form, colour, verbose)
    if HOST_FIELD in path:
        path = path.replace(HOST_FIELD, _as_file_name(node_name(report)))
    try:
        deliver(text, path)
    except ScanError:
        print_text(text)  # the scan is not lost
        raise
    if path not in _STANDARD_OUTPUT and sys.stderr.isatty():
        print(f"envscan: {report.verdict}; the report is in {printable(path)}", file=sys.stderr)


def deliver(text: str, file: str | None) -> None:
    if file is None or file in _STANDARD_OUTPUT:
        print_text(text)
    else:
        write_file(file, text)


def print_text(text: str) -> None:
    print(text, end="", flush=True)


def complain(message: str, hint: str = "") -> None:
    with contextlib.suppress(OSError):
        print(f"envscan: {printable(without_secrets(message))}", file=sys.stderr)
        if hint:
            print(f"hint: {printable(without_secrets(hint))}", file=sys.stderr)


def write_file(path: str, text: str) -> None:
    """A reader sees the old file or the new one, never a part. Pipes and devices are written in place."""
    data = text.encode("utf-8", "backslashreplace")
    try:
        if not os.path.basename(path) or os.path.isdir(path):
            raise ScanError(
                f"cannot write {path!r}: it names a folder", "name a file, as in -o 'reports/{host}.json'"
            )
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and (not stat.S_ISREG(mode) or path.startswith(("/dev/std", "/dev/fd/"))):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data, mode)
    except OSError as error:
        raise ScanError(f"cannot write {path}: {error.strerror or error}") from None


def _replace(path: str, data: bytes, mode: int | None) -> None:
    folder = os.path.dirname(path)
    if not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)
    # Nodes that share a folder may share process ids too.
    draft = os.path.join(folder, f".envscan-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def node_name(report: Report) -> str:
    snapshot = snapshot_of(report)
    return snapshot.variables.get("SLURMD_NODENAME") or snapshot.machine.host.name


def _as_file_name(node: str) -> str:
    """The name may come from someone else's report: it must not lead out of the folder."""
    import socket

    return re.sub(r"[^\w.-]", "_", node or socket.gethostname()).strip(".") or "unknown"
